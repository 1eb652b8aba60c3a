"""What a user would write instead, in plain torch."""

import warnings
from itertools import pairwise

import torch

from genre_ray.encoders.autoencoder import Weights


def kymatio(samples):
    with warnings.catch_warnings(action="ignore"):
        from kymatio.scattering1d.frontend.torch_frontend import ScatteringTorch1D

        return ScatteringTorch1D(J=13, shape=samples, Q=(8, 2), T=2**13)


def autograd_objective(flat, values, settings):
    flat = flat.detach().requires_grad_()
    weights = Weights.of(flat, values.shape[1])
    codes = torch.nn.functional.linear(values, weights.encoder, weights.encoder_bias).sigmoid()
    output = torch.addmm(weights.decoder_bias, codes, weights.decoder)
    rho, found = settings.rho, codes.mean(0)
    divergence = rho * (rho / found).log() + (1 - rho) * ((1 - rho) / (1 - found)).log()
    loss = (
        torch.nn.functional.mse_loss(output, values, reduction="sum") / (2 * len(values))
        + settings.weight_decay
        / 2
        * (weights.encoder.square().sum() + weights.decoder.square().sum())
        + settings.beta * divergence.sum()
    )
    return loss.item(), torch.autograd.grad(loss, flat)[0]


def plain_network(values, labels, recipe):
    """A sigmoid network and SGD, with a DataLoader."""
    layers = []
    for inputs, units in pairwise([values.shape[1], *recipe["layers"]]):
        layers += [torch.nn.Linear(inputs, units), torch.nn.Sigmoid()]
        layers += [torch.nn.Dropout(recipe["dropout"])] if recipe["dropout"] else []
    network = torch.nn.Sequential(*layers, torch.nn.Linear(units, int(labels.max()) + 1))
    for weight in network.parameters():
        if weight.ndim == 2:
            torch.nn.init.xavier_uniform_(weight)
    optimizer = torch.optim.SGD(
        network.parameters(), recipe["rate"], recipe["momentum"], weight_decay=recipe["decay"]
    )
    loader = torch.utils.data.DataLoader(
        torch.utils.data.TensorDataset(values, labels), recipe["batch"], shuffle=True
    )
    for _ in range(recipe["epochs"]):
        for batch, truth in loader:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(network(batch), truth).backward()
            optimizer.step()
    return network.eval()


def transformers_example(name, dtype):
    """Each clip in one pass through the whole encoder, as the model's page has it."""
    import transformers

    prepare = transformers.AutoFeatureExtractor.from_pretrained(name)
    model = transformers.AutoModel.from_pretrained(name, dtype=dtype).eval()
    encoder = model.encoder if model.config.is_encoder_decoder else model

    @torch.inference_mode()
    def run(waveform):
        inputs = prepare(waveform, sampling_rate=prepare.sampling_rate, return_tensors="pt")
        states = encoder(**inputs.to(dtype), output_hidden_states=True).hidden_states
        return [torch.std_mean(state, 1) for state in states]

    return run
