"""Getting images into a Docker engine, and host folders into its volumes. Everything here blocks."""

import contextlib
import hashlib
import io
import os
import secrets
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import docker
from docker.errors import APIError, NotFound

from firegoat_ci.definitions.plan import Dockerfile
from firegoat_ci.errors import FiregoatError
from firegoat_ci.sandbox import runtime
from firegoat_ci.sandbox.archive import archive_of
from firegoat_ci.text import one_line, plain

# Made by scripts/base-image.sh where no registry answers. It has all that the default image has.
LOCAL_BASE = "firegoat-base"
_PYTHON_IMAGE = "python:3.13-slim"
_DATA_LABEL = "firegoat-ci.data"


class NoImage(FiregoatError):
    pass


def obtain(api: docker.APIClient, image: str | Dockerfile | None) -> dict[str, Any]:
    """The engine's description of the image, which is pulled or built if need be."""
    if image is None:
        return _default(api)
    if isinstance(image, Dockerfile):
        tag = f"firegoat-built:{_digest(str(image.path))}"
        return _build(api, str(image.path), tag, path=str(image.path.parent), dockerfile=image.path.name)
    if not (found := _local(api, image)):
        _follow(f"pull the image {image}", lambda: api.pull(image, stream=True, decode=True))
    return found or _inspect(api, image)


def _default(api: docker.APIClient) -> dict[str, Any]:
    base = os.environ.get("FIREGOAT_BASE_IMAGE")
    if not base and (local := _local(api, LOCAL_BASE)):
        return local
    recipe = Path(__file__).with_name("default.Dockerfile").read_text()
    tag = f"firegoat-sandbox:{_digest(f'{base}{recipe}')}"
    arguments = {"BASE": base} if base else {}
    return _local(api, tag) or _build(
        api, "the default sandbox image", tag, fileobj=io.BytesIO(recipe.encode()), buildargs=arguments
    )


def _inspect(api: docker.APIClient, image: str) -> dict[str, Any]:
    return dict(api.inspect_image(image))  # type: ignore[no-untyped-call]


def _local(api: docker.APIClient, image: str) -> dict[str, Any] | None:
    try:
        return _inspect(api, image)
    except NotFound:
        return None
    except APIError as error:
        raise NoImage(f"{image!r} is not the name of an image: {error.explanation}") from error


def _build(api: docker.APIClient, what: str, tag: str, **source: Any) -> dict[str, Any]:
    _follow(f"build {what}", lambda: api.build(tag=tag, forcerm=True, rm=True, decode=True, **source))
    return _inspect(api, tag)


def _follow(action: str, begin: Callable[[], Iterable[Any]]) -> None:
    """The engine reports a failed pull or build inside a successful reply."""
    log = ""
    try:
        for event in begin():
            log = (log + event.get("stream", ""))[-1500:]
            if "error" in event:
                raise NoImage(
                    f"Docker could not {action}: {one_line(event['error'], 400)}\n{plain(log)}".strip()
                )
    except APIError as error:
        raise NoImage(f"Docker could not {action}: {one_line(str(error.explanation), 400)}") from error


def volume_of(
    api: docker.APIClient, name: str, folder: Callable[[], Path], image: str, labels: dict[str, str]
) -> str:
    """A volume with the folder's content, kept between runs.

    An empty second volume names it once it is whole. Only the first to make that one succeeds, so runs
    that race or die midway never see half a copy.
    """
    pointer = f"firegoat-{name}"
    with contextlib.suppress(NotFound):
        data: str = api.inspect_volume(pointer)["Labels"][_DATA_LABEL]
        with contextlib.suppress(NotFound):
            api.inspect_volume(data)
            return data
        api.remove_volume(pointer)
    data = f"{pointer}-{secrets.token_hex(4)}"
    # A volume is reached only through a container, which need not start.
    mounts = api.create_host_config(binds=[f"{data}:/.firegoat:nocopy"], network_mode="none")
    carrier = api.create_container(image, entrypoint=["none"], host_config=mounts, labels=labels)["Id"]
    try:
        with archive_of(folder()) as archive:
            api.put_archive(carrier, "/.firegoat", archive)
    finally:
        api.remove_container(carrier, force=True, v=True)
    winner: str = api.create_volume(pointer, labels={_DATA_LABEL: data})["Labels"][_DATA_LABEL]
    if winner != data:
        api.remove_volume(data)
    return winner


def pack_in_container(client: docker.DockerClient, labels: dict[str, str]) -> bytes:
    """The supervisor's runtime, for a host whose own Python cannot run on the engine's machine."""
    image = obtain(client.api, os.environ.get("FIREGOAT_PYTHON_IMAGE") or _PYTHON_IMAGE)["Id"]
    script = "python3 -I /tmp/inside/packer.py > /tmp/runtime.tar"
    container = client.containers.create(
        image, entrypoint=["sh", "-c", script], network_disabled=True, labels=labels
    )
    try:
        with archive_of(runtime.SOURCES, name="inside") as sources:
            container.put_archive("/tmp", sources)
        container.start()
        if container.wait()["StatusCode"]:
            raise NoImage(f"The supervisor could not be packed: {one_line(container.logs().decode(), 500)}")
        return runtime.only_file(b"".join(container.get_archive("/tmp/runtime.tar")[0]))
    finally:
        container.remove(force=True)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
