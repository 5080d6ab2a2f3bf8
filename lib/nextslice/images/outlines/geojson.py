"""GeoJSON in pixels, as QuPath writes it."""

from collections.abc import Iterator
from typing import Any

from nextslice.arrays import Floats
from nextslice.images.outlines.shapes import Shape, ring, telling_name
from nextslice.images.outlines.sheet import Sheet

AREAS = ("Polygon", "MultiPolygon", "GeometryCollection")
NAME_KEYS = ("classification", "class", "class_name", "className", "label", "category", "name")


def is_geojson(content: Any) -> bool:
    first = content[0] if isinstance(content, list) and content else content
    return isinstance(first, dict) and first.get("type") in ("FeatureCollection", "Feature", *AREAS)


def read(content: Any) -> list[Sheet]:
    """Read a collection of features, a list of them, one feature, or a bare geometry."""
    features = content if isinstance(content, list) else content.get("features", [content])
    shapes = []
    without_area = 0
    for feature in features:
        geometry = (feature.get("geometry") or {}) if feature.get("type") == "Feature" else feature
        name = _name(feature.get("properties") or {})
        index = int((geometry.get("plane") or {}).get("z", 0))  # QuPath leaves out the first plane
        polygons = [Shape(name, rings, slice=index) for rings in _polygons(geometry)]
        shapes += polygons
        without_area += not polygons
    return [Sheet("GeoJSON", tuple(shapes), without_area=without_area)]


def _name(properties: dict[str, Any]) -> str | None:
    found = next((properties[key] for key in NAME_KEYS if properties.get(key)), None)
    if isinstance(found, dict):
        found = found.get("name") or ": ".join(found.get("names", ()))
    return telling_name(str(found or ""))


def _polygons(geometry: dict[str, Any]) -> Iterator[tuple[Floats, ...]]:
    kind = geometry.get("type")
    if kind == "GeometryCollection":
        for part in geometry["geometries"]:
            yield from _polygons(part)
    elif kind in AREAS:
        for polygon in [geometry["coordinates"]] if kind == "Polygon" else geometry["coordinates"]:
            yield tuple(ring([point[:2] for point in points]) for points in polygon)
