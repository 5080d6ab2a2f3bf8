"""Pascal VOC's XML for one image, as LabelImg writes it. It holds boxes."""

from xml.etree.ElementTree import Element

from nextslice.images.outlines.shapes import Shape, rectangle, ring
from nextslice.images.outlines.sheet import Sheet


def is_voc(root: Element) -> bool:
    return root.tag == "annotation" and (root.find("size") is not None or root.find("object/bndbox") is not None)


def read(root: Element) -> list[Sheet]:
    shapes = [_shape(each) for each in root.findall("object")]
    width, height = (int(float(root.findtext(f"size/{side}") or 0)) for side in ("width", "height"))
    sheet = Sheet(
        "VOC",
        tuple(shape for shape in shapes if shape),
        image=root.findtext("filename"),
        size=(width, height) if width and height else None,
        without_area=shapes.count(None),
    )
    return [sheet]


def _shape(element: Element) -> Shape | None:
    name = element.findtext("name")
    corners = [each.text for each in element.findall("polygon//*") if each.tag[0] in "xy"]  # Roboflow adds these
    if corners:
        return Shape(name, (ring([float(text or "") for text in corners]),))
    if element.find("bndbox") is None:
        return None
    sides = [float(element.findtext(f"bndbox/{side}") or "") for side in ("xmin", "ymin", "xmax", "ymax")]
    return Shape(name, (rectangle(*sides),), is_box=True)
