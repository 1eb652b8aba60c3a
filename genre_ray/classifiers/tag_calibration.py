"""Each tag's probability and threshold, from the scores of tracks that were not trained on."""

import torch

from genre_ray.classifiers.task import Calibration

_STEPS = 25
_GAIN_SPREAD = 0.3  # between tags, as a share of the common gain
_LEAST_GAIN = 0.25  # so that a few unlucky tracks cannot flatten or reverse a tag's ranking
_COMMON_GAIN_PRECISION = 0.05  # of a prior at 1, which bounds it when every track is right
_MOST_OFTEN = 2  # times as often as a tag occurs


def calibration(scores: torch.Tensor, truth: torch.Tensor, shares: torch.Tensor) -> Calibration:
    """Platt scaling of (tracks, tags) scores, made to suit tags with few tracks.

    A tag's gain, on standardised scores, is drawn towards that of all tags. Its bias makes its mean
    probability its share of all the training tracks, which is surer than its share of these.
    """
    if len(scores) < 2:
        return Calibration().keep(thresholds=torch.full_like(shares, 0.5))
    mean, deviation = scores.mean(0), scores.std(0)
    deviation = torch.where(deviation > 1e-6, deviation, torch.inf)  # an unlearned tag is constant
    values, level = (scores - mean) / deviation, shares.logit(0.1 / len(scores) ** 2)
    gain, bias, common = torch.ones_like(mean), level.clone(), 1.0
    for step in range(_STEPS + 5):  # Newton's, and at the end for the bias alone
        found = torch.addcmul(bias, values, gain).sigmoid_()
        weights, rate = found * (1 - found), found.mean(0).clamp(1e-12, 1 - 1e-6)
        total = weights.sum(0) + 1e-12
        bias += ((level - rate.logit()) * rate * (1 - rate) * len(found) / total).clamp(-2, 2)
        if step < _STEPS:
            center = (weights * values).sum(0) / total
            centred = values - center
            slope = ((truth.float() - found) * centred).sum(0)
            curvature = (weights * centred.square_()).sum(0)
            wanted, common = _pooled(gain, slope, curvature, common)
            change = (wanted.clamp(min=_LEAST_GAIN) - gain).clamp(-0.5, 0.5)
            gain, bias = gain + change, bias - change * center
    thresholds = _thresholds(torch.addcmul(bias, values, gain).sigmoid_())
    return Calibration(gain / deviation, bias - gain * mean / deviation).keep(
        thresholds=torch.where(shares > 0, thresholds, 1)
    )


def _pooled(
    gain: torch.Tensor, slope: torch.Tensor, curvature: torch.Tensor, common: float
) -> tuple[torch.Tensor, float]:
    """Each tag's likeliest gain and the common one, where log likelihoods are these parabolas."""
    variance, evidence = (_GAIN_SPREAD * max(common, 1)) ** 2, curvature * gain + slope
    trust = 1 / (1 + variance * curvature)
    prior = _COMMON_GAIN_PRECISION
    common = float((trust @ evidence + prior) / (trust @ curvature + prior))
    return trust * (variance * evidence + common), common


def _thresholds(probabilities: torch.Tensor) -> torch.Tensor:
    """Those with the best expected F1, which is steadier than the F1 of a few positives.

    F1 alone would give a tag that cannot be heard to every track (Lipton, Elkan and Naryanaswamy,
    "Thresholding classifiers to maximize F1 score", 2014), and hence `_MOST_OFTEN`.
    """
    ordered = probabilities.T.sort(descending=True).values
    given, expected = torch.arange(1, len(probabilities) + 1), ordered.sum(1, keepdim=True)
    halves = (ordered.cumsum(1) / (given + expected)).amax(1)  # the best threshold is half the F1
    allowed = (_MOST_OFTEN * expected).long().clamp(max=len(probabilities))
    return halves.maximum(torch.nn.functional.pad(ordered, (0, 1)).gather(1, allowed)[:, 0])
