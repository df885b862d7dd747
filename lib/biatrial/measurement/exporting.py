"""Writing a measurement's meshes and its scar, without replacing anybody's work."""

from pathlib import Path

from scipy import spatial

from biatrial.errors import ConflictError, VolumeFileError
from biatrial.measurement.chamber import Chamber
from biatrial.measurement.enhancement import projected
from biatrial.measurement.measurement import Measurement
from biatrial.measurement.meshes import Mesh
from biatrial.measurement.simulating import SimulationMesh
from biatrial.measurement.thresholds import Meshing
from biatrial.storage import write_bytes
from biatrial.volumes.files import read_stored, suffix_of, write_volume
from biatrial.volumes.volume import Volume


def simulation_meshes(measurement: Measurement, meshing: Meshing) -> dict[str, SimulationMesh]:
    """Of each atrium that the label has."""
    return {
        atrium.name: mesh
        for atrium, chamber in measurement.chambers.items()
        if (mesh := SimulationMesh.of(chamber, measurement.readings[atrium].fibrosis, meshing))
    }


def write_meshes(
    measurement: Measurement, folder: Path, meshing: Meshing
) -> dict[str, SimulationMesh]:
    """Write each cavity and wall in each format, and the surfaces to simulate on."""
    measurement.prepare_meshes()
    files = {}
    for atrium, chamber in measurement.chambers.items():
        for part, mesh in _closed_meshes(measurement, chamber).items():
            stem = f"{measurement.name}-{atrium.name}-{part}"
            files[f"{stem}.vtk"], files[f"{stem}.ply"] = mesh.as_vtk(), mesh.as_ply()
            files[f"{stem}.stl"] = mesh.as_stl()
    meshes = simulation_meshes(measurement, meshing)
    for name, each in meshes.items():
        files |= each.files(name)
    write_new(folder, files)
    return meshes


def require_scar_file(path: Path) -> None:
    """Refuse a name that is not NIfTI's, or any file that is there but an unedited scar mask."""
    if suffix_of(path.name) not in (".nii", ".nii.gz"):
        raise VolumeFileError(f"{path}: the scar is written as NIfTI. End its name in .nii.gz.")
    if path.exists():
        stored = read_stored(path, path.name)
        if stored.note != _scar_seal(Volume(stored.layers[..., 0], stored.affine)):
            raise ConflictError(
                f"{path}: it exists, and may be somebody's work. Choose a new file."
            )


def write_scar(measurement: Measurement, path: Path, like: Path) -> None:
    """Write the scar's mask, with a header that agrees with the scan's file."""
    scar = measurement.scar()
    write_volume(scar, path, like, _scar_seal(scar))


def _scar_seal(scar: Volume) -> str:
    return f"biatrial scar {scar.digest()[:24]}"


def write_new(folder: Path, files: dict[str, bytes]) -> None:
    """Write all of the files or, if one would replace something else, none."""
    for name, content in files.items():
        if (path := folder / name).exists() and path.read_bytes() != content:
            raise ConflictError(
                f"{path}: it exists, and may be somebody's work. Choose a new folder, one for "
                "each scan."
            )
    for name, content in files.items():
        write_bytes(folder / name, content)


def _closed_meshes(measurement: Measurement, chamber: Chamber) -> dict[str, Mesh]:
    """The cavity, and the wall with the values of the cavity beneath it."""
    if (surface := chamber.surface) is None:
        return {}
    values = {"thickness_mm": chamber.thickness_mm}
    if pool := measurement.readings[chamber.atrium].pool:
        values["iir"] = projected(pool, surface, measurement.thresholds)
    meshes = {"cavity": Mesh(surface, values)}
    if wall := chamber.wall_surface:
        nearest = spatial.KDTree(surface.vertices).query(wall.vertices)[1]
        meshes["wall"] = Mesh(wall, {name: each[nearest] for name, each in values.items()})
    return meshes
