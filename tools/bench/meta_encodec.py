"""The modules of Meta's `encodec` package, as Python models of meta_encodec.toml."""

import warnings

import torch
from encodec import EncodecModel
from encodec.msstftd import MultiScaleSTFTDiscriminator
from torch import Tensor


class Codec(torch.nn.Module):
    sample_rate, channels, hop, codebook_size = 24_000, 1, 320, 1024
    bandwidths = (1.5, 3.0, 6.0, 12.0, 24.0)

    def __init__(self) -> None:
        super().__init__()
        warnings.filterwarnings("ignore", ".*weight_norm")
        self.model = EncodecModel.encodec_model_24khz(pretrained=False)
        # Fills the codebooks, so that k-means adds to neither the time nor the peak memory.
        for layer in self.model.quantizer.vq.layers:
            codebook = layer._codebook
            codebook.embed_avg.copy_(codebook.embed.normal_(std=0.01))
            codebook.cluster_size.fill_(1)
            codebook.inited.fill_(1)

    def forward(self, audio: Tensor, bandwidth: float = 24.0) -> dict[str, Tensor]:
        """The package's own forward cannot train."""
        scale = 1e-8 + audio.square().mean(2, keepdim=True).sqrt()
        latent = self.model.encoder(audio / scale)
        result = self.model.quantizer(latent, self.model.frame_rate, bandwidth)
        return {
            "audio": self.model.decoder(result.quantized) * scale,
            "commitment": result.penalty,
            "codes": result.codes.transpose(0, 1),
        }


def critic() -> MultiScaleSTFTDiscriminator:
    return MultiScaleSTFTDiscriminator(filters=32)
