"""Each score and loss as its paper writes it, for one triple, sharing no code with the package."""

import numpy as np


def distance(options, x):
    return np.abs(x).sum() if options["comparator"] == "l1" else x @ x


def transe(options, r, h, t):
    return -distance(options, h + r["translation"] - t)


def transh(options, r, h, t):
    w = r["normal"]
    return -distance(options, (h - (w @ h) * w) + r["translation"] - (t - (w @ t) * w))


def transr(options, r, h, t):
    matrix = r["projection"].T
    return -distance(options, matrix @ h + r["translation"] - matrix @ t)


def transd(options, r, h, t):
    def project(embedding):
        entity, projector = np.split(embedding, 2)
        return (np.outer(r["projection"], projector) + np.eye(len(entity))) @ entity

    return -distance(options, project(h) + r["translation"] - project(t))


def kernel(options, a, b):
    if options["kernel"] == "polynomial":
        return (a @ b + options["kernel_shift"]) ** options["kernel_degree"]
    if options["kernel"] == "gaussian":
        return np.exp(-(a - b) @ (a - b) / options["kernel_width"] ** 2)
    return a @ b


def residual(options, manifold, radius):
    return abs(manifold - radius**2) ** (2 if options["residual"] == "squared" else 1)


def manifolde_sphere(options, r, h, t):
    vectors = [(1, h), (1, r["translation"]), (-1, t)]
    manifold = sum(i * j * kernel(options, a, b) for i, a in vectors for j, b in vectors)
    if options["comparator"] == "l1":
        manifold = np.abs(h + r["translation"] - t).sum()
    return -residual(options, manifold, r["radius"])


def manifolde_hyperplane(options, r, h, t):
    a, b = h + r["head_shift"], t + r["tail_shift"]
    if options["absolute"]:
        a, b = np.abs(a), np.abs(b)
    return -residual(options, kernel(options, a, b), r["radius"])


def ksr(options, r, h, t):
    features = len(h) // options["categories"]
    score = 0
    for k in range(features):
        a, b = (h * r["head_filter"])[k::features], (t * r["tail_filter"])[k::features]
        score += (options["overlap_weight"] * np.log(a @ b) - np.abs(a - b).sum()) / features
    return score


def as_complex(x):
    real, imag = np.split(x, 2)
    return real + 1j * imag


def rotate(options, r, h, t):
    difference = as_complex(h) * (r["real"] + 1j * r["imag"]) - as_complex(t)
    return -np.abs(difference).sum()


FORMULAS = {
    formula.__name__: formula
    for formula in (
        *(transe, transh, transr, transd, rotate),
        *(manifolde_sphere, manifolde_hyperplane, ksr),
    )
}


# A loss gets the edge's score, and for each negative its score, whether it is false, and how many
# entities it stands for.


def limit_term(keys, score):
    return (keys.get("limit_weight") or 0) * max(-score - (keys.get("limit") or 0), 0)


def ranking_limit(keys, score, negatives):
    false = [s for s, is_false, _ in negatives if is_false]
    if temperature := keys["adversarial_temperature"]:
        false = [s for s in false if s > max(false) - 4 / temperature]
        shares = np.exp(temperature * np.array(false))
        shares /= shares.sum() or 1
    else:
        shares = [1 / len(negatives)] * len(false)
    hinges = [max(keys["margin"] - score + s, 0) for s in false]
    return np.dot(shares, hinges) + limit_term(keys, score)


def softmax(keys, score, negatives):
    own = np.exp(keys["softmax_scale"] * score)
    rivals = sum(n * np.exp(keys["softmax_scale"] * s) for s, is_false, n in negatives if is_false)
    return -np.log(own / (own + rivals)) + limit_term(keys, score)


def logistic(keys, score, negatives):
    def sigmoid(x):
        return 1 / (1 + np.exp(-x))

    rivals = sum(np.log(1 - sigmoid(s)) for s, is_false, _ in negatives if is_false)
    return -np.log(sigmoid(score)) - rivals / len(negatives)


LOSS_FORMULAS = {"ranking": ranking_limit} | {
    formula.__name__: formula for formula in (ranking_limit, softmax, logistic)
}
