"""A model, and the folder that holds it: `model.json` and one safetensors file per network."""

import hashlib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import safetensors.torch
from pydantic import Discriminator, Field, PositiveInt, Tag, ValidationError, model_validator
from torch import Tensor, nn

from biatrial.anatomy.protocol import Protocol
from biatrial.errors import ModelError, describe_invalid
from biatrial.networks.fusion import Fusion
from biatrial.networks.sliced import SliceNet, SliceNetSpec
from biatrial.networks.unet import UNet, UNetSpec
from biatrial.parsing import Strict
from biatrial.storage import atomic, require_vacant
from biatrial.volumes.structures import Atrium, Structure

STARTER = Path(__file__).with_name("starter")
DESCRIPTION_FILE = "model.json"

Millimetres = Annotated[float, Field(ge=0.2, le=20)]
NetworkName = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9-]*$")]
MemberSpec = Annotated[
    Annotated[UNetSpec, Tag("unet")] | Annotated[SliceNetSpec, Tag("sliced")],
    Discriminator(lambda spec: "sliced" if _has_encoder(spec) else "unet"),
]


class Architecture(Strict):
    """The two stages. Triples run left, posterior, superior."""

    #: With none, the members see the whole scan.
    localiser: UNetSpec | None = None
    localiser_spacing_mm: tuple[Millimetres, Millimetres, Millimetres] = (2.5, 2.5, 5)
    members: dict[NetworkName, MemberSpec] = Field(min_length=1, max_length=200)
    spacing_mm: tuple[Millimetres, Millimetres, Millimetres]
    #: The least size, in voxels, of the region around the atria that the members label.
    region: tuple[PositiveInt, PositiveInt, PositiveInt] = (256, 256, 44)
    fusion: Literal["mean", "learned"] = "mean"
    #: Drafts are shaped as anatomy, or are only the members' label with its stray pieces dropped.
    postprocessing: Literal["anatomy", "components"] = "anatomy"


class Lineage(Strict):
    """Where a model's weights came from. It holds content hashes, never names."""

    #: The identity of the model that training started from.
    parent: str | None = None
    #: `Volume.digest` of each scan that this model or an ancestor learned from.
    scans: tuple[str, ...] = ()
    #: The start of the SHA-256 of each label file that they learned from.
    labels: tuple[str, ...] = ()
    #: The scans that each stage only watched its loss on.
    validation: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    #: The training steps taken at each stage.
    steps: dict[str, int] = Field(default_factory=dict)
    seed: int = 0
    device: str = "cpu"
    #: The schedules that it was trained by, and the software that ran them.
    recipe: dict[str, Any] = Field(default_factory=dict)
    versions: dict[str, str] = Field(default_factory=dict)


class Description(Strict):
    """The content of `model.json`."""

    format: Literal[1, 2]
    architecture: Architecture
    protocol: Protocol = Protocol()
    lineage: Lineage
    #: The SHA-256 of each weights file.
    files: dict[str, str]

    @model_validator(mode="after")
    def _upgraded(self) -> Self:
        """Format 1 names no post-processing. Only the published recipes have unfolded members."""
        specs = self.architecture.members.values()
        if self.format == 1 and not all(isinstance(s, UNetSpec) and s.fold > 1 for s in specs):
            published = self.architecture.model_copy(update={"postprocessing": "components"})
            object.__setattr__(self, "architecture", published)
        return self


@dataclass(frozen=True)
class Model:
    """A localiser that tells the RA and the LA from background, and the members that label."""

    architecture: Architecture
    lineage: Lineage
    localiser: UNet | None
    members: dict[str, UNet | SliceNet]
    #: With none, the members' probabilities are averaged.
    fusion: Fusion | None
    protocol: Protocol = field(default_factory=Protocol)

    @classmethod
    def untrained(cls, architecture: Architecture, lineage: Lineage | None = None) -> Self:
        """A model with random weights."""
        coarse, classes = architecture.localiser, len(Structure) + 1
        localiser = UNet(coarse, len(Atrium) + 1).eval() if coarse else None
        members = {
            name: (
                UNet(spec, classes) if isinstance(spec, UNetSpec) else SliceNet(spec, classes)
            ).eval()
            for name, spec in architecture.members.items()
        }
        fusion = Fusion(len(members), classes) if architecture.fusion == "learned" else None
        return cls(architecture, lineage or Lineage(), localiser, members, fusion)

    @classmethod
    def load(cls, folder: Path = STARTER) -> Self:
        """Read a model folder.

        Raises:
            ModelError: if any file is missing, altered or does not fit the description.
        """
        description = read_description(folder)
        model = cls.untrained(description.architecture, description.lineage)
        if description.files.keys() != model.files.keys():
            raise _damaged(folder / DESCRIPTION_FILE, "its files are not those of its networks")
        for name, network in model.files.items():
            path = folder / name
            if not path.is_file():
                raise _damaged(path, "the file is missing")
            content = path.read_bytes()
            if hashlib.sha256(content).hexdigest() != description.files[name]:
                raise _damaged(path, f"its checksum is not the one in {DESCRIPTION_FILE}")
            try:
                network.load_state_dict(safetensors.torch.load(content))
            except (RuntimeError, safetensors.SafetensorError) as error:
                detail = " ".join(str(error).split())[:200]
                raise _damaged(path, f"it is not the network described ({detail})") from error
        return replace(model, protocol=description.protocol)

    @property
    def files(self) -> dict[str, nn.Module]:
        """Every network, by the name of its file."""
        members = {f"member-{name}": network for name, network in self.members.items()}
        networks = {"localiser": self.localiser, **members, "fusion": self.fusion}
        return {f"{name}.safetensors": network for name, network in networks.items() if network}

    def save(self, folder: Path) -> None:
        """Write a new model folder, whole or not at all. Weights are stored in half precision."""
        require_vacant(folder)
        with atomic(folder) as staged:
            staged.mkdir()
            files = {}
            for name, network in self.files.items():
                weights = {key: _stored(key, value) for key, value in network.state_dict().items()}
                content = safetensors.torch.save(weights)
                (staged / name).write_bytes(content)
                files[name] = hashlib.sha256(content).hexdigest()
            description = Description(
                format=2,
                architecture=self.architecture,
                protocol=self.protocol,
                lineage=self.lineage,
                files=files,
            )
            (staged / DESCRIPTION_FILE).write_text(description.model_dump_json(indent=2) + "\n")


def read_description(folder: Path) -> Description:
    """Read a folder's `model.json`."""
    path = folder / DESCRIPTION_FILE
    if not path.is_file():
        raise ModelError(
            f"{folder}: not a model, as it has no {DESCRIPTION_FILE}. "
            "Give a folder that `biatrial train` or `biatrial finetune` wrote."
        )
    try:
        return Description.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise _damaged(path, describe_invalid(error)) from error


def identity(folder: Path) -> str:
    """A short hash of a model's weights and protocol."""
    description = read_description(folder)
    content = "".join(sorted(description.files.values()))
    if description.protocol != Protocol():
        content += description.protocol.model_dump_json(exclude_defaults=True)
    return hashlib.sha256(content.encode()).hexdigest()[:16]


def _has_encoder(spec: object) -> bool:
    return isinstance(spec, SliceNetSpec) or (isinstance(spec, dict) and "encoder" in spec)


def _stored(name: str, tensor: Tensor) -> Tensor:
    """Batch normalisation's counts and variances can be too large for half precision."""
    is_statistic = name.endswith(("num_batches_tracked", "running_var"))
    return (tensor if is_statistic else tensor.half()).contiguous().cpu()


def _damaged(path: Path, cause: str) -> ModelError:
    return ModelError(
        f"{path}: {cause}. Copy the whole model folder again, or upgrade biatrial if a later "
        "release wrote it."
    )
