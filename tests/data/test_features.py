import json
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch

from milbench.data import limits
from milbench.data.feature_folder import FeatureFolder
from milbench.data.feature_readers import Geometry, read_slide
from milbench.errors import InputError
from tests.data.project import bag, write_h5
from tests.project import REAL_DATA, needs_real_data

BAG = bag()
COORDS = np.array([[0, 0], [256, 0], [0, 256]])


def read(folder, name="s.1"):
    return read_slide(FeatureFolder(folder).find(name))


def save(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    (np.save if path.suffix == ".npy" else lambda path, value: torch.save(value, path))(path, value)


def clam(root):
    write_h5(root / "h5_files/s.1.h5", features=BAG, coords=COORDS)
    save(root / "pt_files/s.1.pt", torch.tensor(BAG))
    write_h5(root / "patches/s.1.h5", {}, {"patch_size": 256, "downsample": [2.0, 2.0]}, coords=COORDS)
    return Geometry(512)


def trident(root):
    attributes = {"patch_size": 256, "patch_size_level0": 512}
    write_h5(root / "20.0x_256px/features_uni/s.1.h5", {}, attributes, features=BAG, coords=COORDS)
    write_h5(root / "20.0x_256px/patches/s.1_patches.h5", coords=COORDS)
    return Geometry(512)


def stamp(root):
    attributes = {"unit": "um", "tile_size_um": 256.0, "feat_type": "tile"}
    write_h5(root / "uni-ab12/cohort/s.1.h5", attributes, feats=BAG.astype("f2"), coords=COORDS.astype("f4"))
    return Geometry(256, "um", "um")


def slideflow(root):
    save(root / "s.1.pt", torch.tensor(BAG))
    np.savez(root / "s.1.index.npz", COORDS)
    (root / "bags_config.json").write_text(json.dumps({"tile_um": 302}))
    return Geometry(302, "um", centred=True)


def panther(root):
    write_h5(root / "feats_h5/s.1.h5", features=BAG[None], coords=COORDS[None])
    save(root / "feats_pt/s.1.pt", torch.tensor(BAG[None]))
    return Geometry()


def torchmil(root):
    for folder, array in {"features/features_UNI": BAG.astype("f8"), "coords": COORDS, "labels": [1]}.items():
        save(root / "patches_512" / folder / "s.1.npy", array)
    return Geometry(512)


def dictionary(root):
    save(root / "s.1.pt", {"feats": torch.tensor(BAG), "coords": COORDS.tolist()})
    return Geometry()


@pytest.mark.parametrize("tool", [clam, trident, stamp, slideflow, panther, torchmil, dictionary])
def test_each_tools_folder_is_read_as_written(tmp_path, tool):
    geometry = tool(tmp_path)
    slide = read(tmp_path, "s.1.svs")
    np.testing.assert_array_equal(slide.features, BAG.astype("f2") if tool is stamp else BAG)
    np.testing.assert_array_equal(slide.coords, COORDS)
    assert slide.geometry == geometry


@pytest.mark.parametrize("stored", [BAG, list(torch.tensor(BAG)), torch.tensor(BAG, requires_grad=True)])
def test_torch_files_may_hold_an_array_or_a_list(tmp_path, stored):
    save(tmp_path / "s.1.pt", stored)
    np.testing.assert_array_equal(read(tmp_path).features, BAG)


@pytest.mark.parametrize(
    ("shape", "chunks", "compression"),
    [((200, 4), (1, 4), None), ((1, 200, 4), (1, 1, 4), None), ((200, 4), (3, 3), "gzip"), ((1, 4), (1, 4), None)],
)
def test_chunked_files_are_read_whole(tmp_path, shape, chunks, compression):
    features = bag(patches=shape[-2])
    with h5py.File(tmp_path / "s.1.h5", "w") as file:
        file.create_dataset("features", data=features.reshape(shape), chunks=chunks, compression=compression)
    np.testing.assert_array_equal(read(tmp_path).features, features)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"coords": COORDS}, "patches file"),
        ({"features": BAG[0], "coords": COORDS}, "slide-level"),
        ({"feats": BAG[:1], "attributes": {"feat_type": "patient"}}, "slide-level"),
        ({"features": BAG[:0]}, "is empty"),
        ({"features": np.zeros(0)}, "is empty"),
        ({"features": BAG[:2], "coords": COORDS}, "may be truncated"),
        ({"features": BAG.astype("f8") * 1e300}, "non-finite features"),
        ({"features": BAG, "coords": COORDS * np.nan}, "non-finite coordinates"),
        ({"features": np.stack([BAG, BAG])}, r"not of shape .* but \[2, 3, 4\]"),
        ({"features": COORDS}, "not floating-point"),
        ({"bags/256px/features/uni": BAG}, "no `features` or `feats`; it holds bags"),
    ],
)
def test_a_file_that_is_no_bag_is_named_for_what_it_is(tmp_path, arrays, message):
    write_h5(tmp_path / "s.1.h5", **arrays)
    with pytest.raises(InputError, match=f"s.1.h5 .*{message}"):
        read(tmp_path)


@pytest.mark.parametrize("suffix", [".h5", ".pt", ".npy"])
@pytest.mark.parametrize("kept", [0, 0.7])
def test_a_truncated_file_is_refused(tmp_path, suffix, kept):
    path, features = tmp_path / f"s.1{suffix}", bag(patches=500)
    write_h5(path, features=features) if suffix == ".h5" else save(path, features)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(InputError, match="truncated or unreadable"):
        read(tmp_path)


def test_torchs_old_format_is_refused_with_the_remedy(tmp_path):
    torch.save(torch.from_numpy(BAG), tmp_path / "s.1.pt", _use_new_zipfile_serialization=False)
    with pytest.raises(InputError, match="format of torch before 1.6.*save it again"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("shape", "chunks", "message"),
    [((9, 4), (1, 4), "never written"), ((9, 4), None, "never written"), ((10**10, 4), (1, 4), "too large")],
)
def test_rows_that_were_only_declared_are_not_read_as_zeros(tmp_path, shape, chunks, message):
    with h5py.File(tmp_path / "s.1.h5", "w") as file:
        dataset = file.create_dataset("features", shape, "f4", chunks=chunks)
        if chunks:
            dataset[:3] = BAG
    with pytest.raises(InputError, match=message):
        read(tmp_path)


def test_the_size_limit_holds_for_tensors_and_npy(tmp_path, monkeypatch):
    save(tmp_path / "wide.pt", torch.zeros(1, 1, dtype=torch.bfloat16).expand(10**6, 10**6))
    save(tmp_path / "plain.npy", BAG)
    with pytest.raises(InputError, match="too large"):
        read(tmp_path, "wide")
    monkeypatch.setattr(limits, "ARRAY_VALUES", BAG.size - 1)
    with pytest.raises(InputError, match="too large"):
        read(tmp_path, "plain")


@pytest.mark.parametrize("way", ["link", "soft link", "storage", "virtual"])
def test_values_kept_in_another_file_are_refused(tmp_path, way):
    other = str(tmp_path / "other.h5")
    write_h5(Path(other), features=BAG)
    with h5py.File(tmp_path / "s.1.h5", "w") as file:
        if way == "link":
            file["features"] = h5py.ExternalLink(other, "features")
        elif way == "soft link":
            file["group"], file["features"] = h5py.ExternalLink(other, "/"), h5py.SoftLink("/group/features")
        elif way == "storage":
            file.create_dataset("features", data=BAG, external=[(str(tmp_path / "raw"), 0, BAG.nbytes)])
        else:
            layout = h5py.VirtualLayout(BAG.shape, "f4")
            layout[:] = h5py.VirtualSource(other, "features", BAG.shape)
            file.create_virtual_dataset("features", layout)
    with pytest.raises(InputError, match="in another file"):
        read(tmp_path)


class LeavesAMark:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("suffix", [".pt", ".npy"])
def test_objects_are_never_unpickled(tmp_path, suffix):
    save(tmp_path / f"s.1{suffix}", np.array([LeavesAMark(tmp_path / "mark")]))
    with pytest.raises(InputError, match="objects"):
        read(tmp_path)
    assert not (tmp_path / "mark").exists()


def test_unfinished_extractions_are_refused(tmp_path):
    clam(tmp_path)
    write_h5(tmp_path / "h5_files/killed.h5", features=BAG)
    write_h5(tmp_path / "h5_files/s.1.h5", features=BAG[:2])
    write_h5(tmp_path / "busy.h5", features=BAG)
    (tmp_path / "busy.h5.lock").touch()
    for name, message in {"killed": "no twin", "s.1": "different features", "busy": "unfinished"}.items():
        with pytest.raises(InputError, match=message):
            read(tmp_path, name)


def test_a_slide_that_was_only_patched_is_missing(tmp_path):
    clam(tmp_path)
    write_h5(tmp_path / "patches/late.h5", coords=COORDS)
    assert FeatureFolder(tmp_path).find("late") is None


def test_subfolders_tell_equal_names_apart(tmp_path):
    for seed, folder in enumerate("ab"):
        save(tmp_path / folder / "x.npy", bag(seed))
    np.testing.assert_array_equal(read(tmp_path, "b/x.h5").features, bag(1))


@needs_real_data
def test_clams_own_files():
    samples = REAL_DATA / "samples" / "clam"
    for name, patches in {"C3L-01663-21": 294, "C3L-03262-22": 195}.items():
        stored, tensor = read(samples / "h5_files", name), read(samples / "pt_files", name)
        assert stored.features.shape == (patches, 1024)
        np.testing.assert_array_equal(stored.features, tensor.features)
        np.testing.assert_array_equal(stored.coords, tensor.coords)
        assert np.median(np.abs(np.diff(read(samples, name).coords, axis=0)).max(1)) == 256
    with pytest.raises(InputError, match="patches file"):
        read(samples / "patches", "tumor_038_tumor")


def test_an_id_in_one_subfolder_never_gets_the_file_of_another(tmp_path):
    for name in ("A/007", "B/008"):
        write_h5(tmp_path / f"{name}.h5", features=BAG)
    folder = FeatureFolder(tmp_path)
    assert folder.find("B/007") is None
    assert folder.find("A/007").features == folder.find("slides/007.svs").features == tmp_path / "A/007.h5"


def test_early_stamp_files_count_224_to_a_tile_of_256_micrometres(tmp_path):
    write_h5(tmp_path / "s.1.h5", feats=BAG, coords=COORDS // 256 * 224)
    slide = read(tmp_path)
    assert (slide.coords.tolist(), slide.geometry) == (COORDS.tolist(), Geometry(256, "um", "um"))
