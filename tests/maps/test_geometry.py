import numpy as np
import pytest

from milbench import InputError
from milbench.data.feature_folder import FeatureFolder
from milbench.data.feature_readers import Geometry, Slide, read_slide
from milbench.maps.footprints import Footprints, footprints_of
from milbench.maps.raster import LONGEST_SIDE, Raster
from tests.project import REAL_DATA, needs_real_data

ROW = [[1000, 500], [1200, 500], [1400, 500]]


def placed(coords=ROW, geometry=None, patch_size=None, mpp=None):
    slide = Slide(np.ones((1, 1)), coords and np.array(coords, np.float32), geometry or Geometry())
    return footprints_of("s", slide, patch_size, mpp)


@pytest.mark.parametrize(
    ("options", "corner", "side", "unit"),
    [
        ({}, [1000, 500], 200, "px"),
        ({"geometry": Geometry(400)}, [1000, 500], 400, "px"),
        ({"geometry": Geometry(400), "patch_size": 100}, [1000, 500], 100, "px"),
        ({"geometry": Geometry(256, "um", "um")}, [1000, 500], 256, "µm"),
        ({"geometry": Geometry(256, "um", "um"), "mpp": 0.5}, [2000, 1000], 512, "px"),
        ({"geometry": Geometry(150, "um", centred=True), "mpp": 0.5}, [850, 350], 300, "px"),
        ({"geometry": Geometry(150, "um", centred=True)}, [900, 400], 200, "px"),
    ],
)
def test_each_tools_geometry(options, corner, side, unit):
    footprints = placed(**options)
    assert (footprints.corners[0].tolist(), footprints.side, footprints.unit) == (corner, side, unit)


def test_the_spacing_ignores_repeats_and_a_second_grid():
    assert placed([[256 * column, 0] for column in range(8)] * 2 + [[7, 30]]).side == 256


@needs_real_data
def test_the_spacing_of_real_clam_coordinates():
    slide = read_slide(FeatureFolder(REAL_DATA / "samples/clam/h5_files").find("C3L-01663-21"))
    assert footprints_of("s", slide, None, None).side == 256


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"coords": None}, "no coordinates"),
        ({"coords": [[0, 0], [0, 0]]}, "all the same"),
        ({"coords": [[0, 0]]}, "--patch-size"),
        ({"mpp": 0}, "above 0"),
    ],
)
def test_patches_that_cannot_be_placed(options, message):
    with pytest.raises(InputError, match=message):
        placed(**options)


def test_overlaps_are_averaged():
    rng = np.random.default_rng(0)
    cells = rng.integers(0, [30, 12], (40, 2))
    values = rng.dirichlet(np.ones(3), 40)
    raster = Raster(Footprints(1000.0 + 64 * cells, 256))
    means, winners = raster.mean(values[:, 0]), raster.strongest(values)
    left, right, bottom, top = raster.extent
    for row, column in rng.integers(0, raster.shape, (500, 2)):
        point = [
            left + (column + 0.5) * (right - left) / means.shape[1],
            top + (row + 0.5) * (bottom - top) / len(means),
        ]
        offsets = np.array(point) - 1000 - 64 * cells
        covering = values[((offsets > 0) & (offsets < 256)).all(1)]
        if len(covering):
            assert means[row, column] == pytest.approx(covering[:, 0].mean())
            assert winners[row, column] == covering.sum(0).argmax()
        else:
            assert np.isnan(means[row, column]) and winners[row, column] == -1


def test_a_vast_slide_fits_a_bounded_raster_and_loses_no_patch():
    raster = Raster(Footprints(np.array([[0, 0], [5e7, 1e7]]), 16))
    assert max(raster.shape) <= LONGEST_SIDE + 1
    means = raster.mean(np.array([1.0, 2.0]))
    assert means[~np.isnan(means)].tolist() == [1, 2]
