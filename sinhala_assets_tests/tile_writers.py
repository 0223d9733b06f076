"""Each kind of tile, written byte by byte from the formulas in docs/formats.md, with none of our codec."""

import gguf
import ml_dtypes
import numpy as np

ROW, COLUMN = np.indices((32, 256))


def bf16(values):
    return np.asarray(values, np.float32).astype(ml_dtypes.bfloat16).view(np.uint8)


def put_nibbles(tile, places, codes):
    rows = ROW[:, : codes.shape[1]]
    np.bitwise_or.at(
        tile, places[:, : codes.shape[1]], (codes.astype(np.uint8) & 15) << (rows % 2 * 4).astype("u1")
    )


def four_bit(block, flavour, order):
    width = block.shape[1]
    blocks = gguf.quantize(block, gguf.GGMLQuantizationType[flavour.upper()]).reshape(32, width // 32, -1)
    numbers = blocks[..., :-16].copy().view(np.float16)
    codes = np.concatenate([blocks[..., -16:] & 15, blocks[..., -16:] >> 4], axis=2).reshape(32, width)
    tile = np.zeros(20 * width, np.uint8)
    tile[: 2 * width] = bf16(numbers[..., 0].T.ravel())
    if flavour == "q4_1":
        tile[2 * width : 4 * width] = bf16(numbers[..., 1].T.ravel())
    places = (
        16 * COLUMN + ROW // 2 if order == "columns" else ROW // 16 * 8 * width + 8 * COLUMN + ROW % 16 // 2
    )
    put_nibbles(tile, 4 * width + places, codes if flavour == "q4_1" else codes ^ 8)
    return tile


def eight_bit(block):
    scales = np.abs(block).reshape(32, 8, 32).max(axis=2) / 127
    tile = np.zeros(8704, np.uint8)
    tile[:512] = bf16(scales.T.ravel())
    tile[512 + 32 * COLUMN + ROW] = np.round(block / (scales.repeat(32, 1) + 1e-30)).astype("i1").view("u1")
    return tile


def k_quant(block):
    """Q4_K's form: each group's scale and offset are six-bit multiples of its row's."""
    groups = block.reshape(32, 8, 32)
    lows = np.minimum(groups.min(axis=2), 0)
    spans = (groups.max(axis=2) - lows) / 15
    row_scale, row_offset = spans.max(axis=1, keepdims=True) / 63, lows.min(axis=1, keepdims=True) / 63
    scales, offsets = np.round(spans / (row_scale + 1e-30)), np.round(lows / (row_offset - 1e-30))
    step, start = (row_scale * scales).repeat(32, 1), (row_offset * offsets).repeat(32, 1)
    tile = np.zeros(4736, np.uint8)
    tile[:256], tile[256:512] = scales.T.ravel(), offsets.T.ravel()
    put_nibbles(tile, 512 + 16 * COLUMN + ROW // 2, np.round((block - start) / (step + 1e-30)).clip(0, 15))
    tile[4608:4672], tile[4672:] = bf16(row_scale.ravel()), bf16(row_offset.ravel())
    return tile


def tiled(matrix, size, flavour="q4_1", order="bands", rank=2):
    width = 128 if size == 2560 else 256
    padded = np.pad(matrix, ((0, 0), (0, -matrix.shape[1] % width)))
    write = {8704: eight_bit, 4736: k_quant}.get(size, lambda block: four_bit(block, flavour, order))
    grid = [
        [write(padded[row : row + 32, at : at + width].copy()) for at in range(0, padded.shape[1], width)]
        for row in range(0, len(padded), 32)
    ]
    tiles = np.array(grid).view(np.int8)
    return tiles if rank == 3 else tiles.reshape(-1, size)
