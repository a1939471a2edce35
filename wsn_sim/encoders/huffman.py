"""Huffman codes as arrays (Huffman 1952), built with two queues (van Leeuwen 1976)."""

from typing import NamedTuple

import numpy as np

from wsn_sim.arrays import Floats, Ints
from wsn_sim.compiling import compiled

_RAREST = 2.0**-32  # keeps every code word well within 64 bits


class HuffmanCode(NamedTuple):
    """A prefix code for n symbols.

    The tree has a row for each of its n − 1 forks, and the root is row n − 2. An entry says where a 0 or
    a 1 leads: to another row, or to a leaf, which is written −1 − symbol. The last row is not used.

    Longer words have smaller values, and none reaches n, so 16 bits store a word of any length.
    """

    words: Ints  # (n,)
    lengths: Ints  # (n,)
    tree: Ints  # (n, 2)


def huffman(chances: Floats) -> HuffmanCode:
    """The prefix code with the least mean length.

    >>> huffman(np.array([0.5, 0.125, 0.25, 0.125])).lengths
    array([1, 3, 2, 3])
    """
    lengths = _built(np.maximum(chances, _RAREST)).lengths
    # With these weights, all that lies at one depth is tied, and the forks there get the lowest words.
    return _built(2.0**-lengths)


def _built(weights: Floats) -> HuffmanCode:
    count = len(weights)
    order = np.argsort(weights, kind="stable")
    tree = np.zeros((count, 2), np.int32)
    _join_lightest(weights[order], order, np.zeros(count), tree)
    words = np.zeros(2 * count, np.int64)
    lengths = np.zeros(2 * count, np.int64)
    _spell_paths(tree, words, lengths)
    return HuffmanCode(words[:count], lengths[:count], tree)


@compiled
def _join_lightest(leaf_weights: Floats, symbols: Ints, fork_weights: Floats, tree: Ints) -> None:
    """Each fork joins the two lightest subtrees that are left.

    The leaves come in rising order of weight, and so do the forks as they are made. So the lightest
    subtree is the next leaf or the next fork, and no heap is needed. In a tie, the fork goes first.
    """
    count = len(leaf_weights)
    next_leaf = 0
    next_fork = 0
    for row in range(count - 1):
        for side in range(2):
            has_leaf = next_leaf < count
            has_fork = next_fork < row
            if has_leaf and (not has_fork or leaf_weights[next_leaf] < fork_weights[next_fork]):
                tree[row, side] = -1 - symbols[next_leaf]
                fork_weights[row] += leaf_weights[next_leaf]
                next_leaf += 1
            else:
                tree[row, side] = next_fork
                fork_weights[row] += fork_weights[next_fork]
                next_fork += 1


@compiled
def _spell_paths(tree: Ints, words: Ints, lengths: Ints) -> None:
    """The path from the root to each symbol, and after those n entries, to each fork."""
    count = len(tree)
    for row in range(count - 2, -1, -1):
        parent = count + row
        for side in range(2):
            entry = tree[row, side]
            child = -1 - entry if entry < 0 else count + entry
            words[child] = 2 * words[parent] + side
            lengths[child] = lengths[parent] + 1
