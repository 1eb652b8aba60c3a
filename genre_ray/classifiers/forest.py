"""A random forest. scikit-learn fits; plain arrays predict."""

from functools import partial

import numpy as np
import torch

from genre_ray.classifiers.task import Task
from genre_ray.training.layers import Arrays

_TREES = 200
_SHARES_A_TREE = 50_000  # its leaves times the tags, which bounds the model's size


class Forest(Arrays):
    """The nodes of all trees, end to end. Both branches of a leaf lead to the leaf itself."""

    def fit(
        self, rows_by_track: list[np.ndarray], targets: np.ndarray, task: Task, seed: int
    ) -> Forest:
        from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

        labels = targets.repeat([len(rows) for rows in rows_by_track], 0)
        # Squared error on several tags is the sum of their Gini impurities.
        for_tags = partial(
            RandomForestRegressor,
            max_features="sqrt",
            min_samples_leaf=3,
            max_leaf_nodes=_SHARES_A_TREE // len(task.classes),
        )
        forest = (RandomForestClassifier if task.is_exclusive else for_tags)(
            _TREES,
            max_samples=min(len(labels), 20_000),  # bounds the model's size
            n_jobs=torch.get_num_threads(),
            random_state=seed,
        ).fit(np.concatenate(rows_by_track), labels)
        trees = [estimator.tree_ for estimator in forest.estimators_]
        sizes = [tree.node_count for tree in trees]
        roots = np.cumsum(sizes) - sizes
        children = np.concatenate([np.stack([t.children_left, t.children_right], 1) for t in trees])
        itself = np.arange(len(children))[:, None]
        shares = np.concatenate(
            [t.value.reshape(t.node_count, -1) for t in trees], dtype=np.float32
        )
        return self.keep(
            roots=roots,
            branches=np.where(children < 0, itself, children + roots.repeat(sizes)[:, None]),
            column=np.concatenate([tree.feature for tree in trees]).clip(min=0),
            threshold=np.concatenate([tree.threshold for tree in trees]),
            shares=shares @ task.membership(forest.classes_) if task.is_exclusive else shares,
        )

    def forward(self, rows: np.ndarray) -> np.ndarray:
        """(rows, columns) -> (rows, classes): the mean of the trees' leaves."""
        forest = {name: buffer.numpy() for name, buffer in self.named_buffers()}
        nodes = np.tile(forest["roots"], (len(rows), 1))
        while True:
            values = np.take_along_axis(rows, forest["column"][nodes], 1)
            below = forest["branches"][nodes, (values > forest["threshold"][nodes]).astype(int)]
            if (below == nodes).all():
                return forest["shares"][nodes].mean(1)
            nodes = below
