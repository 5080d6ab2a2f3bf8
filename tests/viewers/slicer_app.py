"""MONAI Label's own Slicer plugin, unmodified, on Slicer's real scene, volume and segmentation code.

`slicer-core` has no application, so Qt, the dialogs and the file-loading front end are stood in for.
"""

import atexit
import importlib.util
import sys
import types
from importlib.metadata import distribution
from pathlib import Path
from unittest.mock import MagicMock, patch

import httpx
import numpy as np
import SimpleITK as sitk
import slicer
import vtk
from nibabel.affines import apply_affine
from vtk.util.numpy_support import numpy_to_vtk, vtk_to_numpy

LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
PLUGIN = Path(next(f.locate() for f in distribution("monailabel").files if f.match("slicer/MONAILabel/MONAILabel.py")))
ON_A_NEW_INSTALLATION = {"autoRunSegmentationOnNextSample": False}
"""The plugin's settings panel stores this, which overrules the default that its code reads it with."""


class Widget:
    """Any Qt widget: it remembers its items, its value and whether it is enabled, and ignores the rest."""

    def __init__(self):
        self.items, self.currentText, self.value, self.enabled = [], "", 0, True

    def __getattr__(self, name):
        return MagicMock()

    @property
    def count(self):
        return len(self.items)

    def clear(self):
        self.items, self.currentText = [], ""

    def addItem(self, text):
        self.items.append(text)
        self.currentText = self.currentText or text

    def findText(self, text):
        return self.items.index(text) if text in self.items else -1

    def setCurrentIndex(self, index):
        self.currentText = self.items[index] if 0 <= index < len(self.items) else ""

    def setValue(self, value):
        self.value = value

    def setEnabled(self, enabled):
        self.enabled = bool(enabled)


class Form:
    def __getattr__(self, name):
        setattr(self, name, Widget())
        return getattr(self, name)


def _points(labelmap):
    labelmap.GetImageToWorldMatrix(matrix := vtk.vtkMatrix4x4())
    values = vtk_to_numpy(labelmap.GetPointData().GetScalars()).reshape(labelmap.GetDimensions()[::-1]).T
    return apply_affine(slicer.util.arrayFromVTKMatrix(matrix), np.argwhere(values) + labelmap.GetExtent()[::2])


class Slicer:
    def __init__(self, url, folder, *, login=None, is_remote=False, **settings):
        """`is_remote` hides the server's files, as on another machine."""
        self.errors, self.warnings, self._folder = [], [], folder
        slicer.mrmlScene = self.context = slicer.vtkMRMLScene()
        self._volumes, self._segmentations = slicer.vtkSlicerVolumesLogic(), slicer.vtkSlicerSegmentationsModuleLogic()
        for logic in (self._volumes, self._segmentations):
            logic.SetMRMLScene(self.context)
        self._colours = slicer.vtkSlicerColorLogic()
        self._application = slicer.vtkSlicerApplicationLogic()
        self._application.SetModuleLogic("Colors", self._colours)
        self._volumes.SetMRMLApplicationLogic(self._application)
        slicer.app, slicer.modules = MagicMock(), MagicMock()
        slicer.modules.volumes.logic.return_value = self._volumes
        slicer.modules.segmentations.logic.return_value = self._segmentations
        vars(slicer.util).update(
            errorDisplay=lambda text, **more: self.errors.append(f"{text}\n{more.get('detailedText')}"),
            warningDisplay=self.warnings.append,
            infoDisplay=MagicMock(),
            confirmOkCancelDisplay=lambda text, **more: True,
            createProgressDialog=MagicMock(),
            mainWindow=MagicMock(),
            settingsValue=lambda key, default, **_: (ON_A_NEW_INSTALLATION | settings).get(
                key.removeprefix("MONAILabel/"), default
            ),
            loadVolume=self._load_volume,
            saveNode=self._save_node,
        )

        plugin = self._import_plugin()
        if is_remote:
            exists = plugin.os.path.exists
            plugin.os = MagicMock(wraps=plugin.os)
            plugin.os.path.exists = lambda path: path.startswith(str(folder)) and exists(path)
        dialog = plugin.LoginDialog = MagicMock()
        dialog.return_value.ui.username.text, dialog.return_value.ui.password.text = login or ("", "")
        self.widget = widget = plugin.MONAILabelWidget()
        self.ui = widget.ui = Form()
        self.ui.serverComboBox.addItem(url)
        widget.tmpdir = str(folder / "plugin")
        Path(widget.tmpdir).mkdir(parents=True, exist_ok=True)
        widget.logic = plugin.MONAILabelLogic(widget.tmpdir)
        widget._parameterNode = slicer.vtkMRMLScriptedModuleNode()
        for of_other_tools in ("saveServerUrl", "invalidateConfigTable", "createScribblesROINode", "createSam2ROINode"):
            setattr(widget, of_other_tools, MagicMock())
        widget.createPointListNode = MagicMock(return_value=(None, []))
        widget.setParameterNode = MagicMock()
        observer = self.context.AddObserver(self.context.StartCloseEvent, widget.onSceneStartClose)
        # A scene also closes when it is collected, by when the widget may be gone.
        atexit.register(self.context.RemoveObserver, observer)
        widget.fetchInfo()

    def next_sample(self, *, run=True):
        """Press Next Sample, and then Run as the manual says."""
        self.widget.onNextSampleButton()
        if run:
            self.widget.onClickSegmentation()
        return self.widget.current_sample

    @property
    def volume(self):
        return self.widget._volumeNode

    @property
    def segmentation(self):
        return self.widget._segmentNode.GetSegmentation()

    @property
    def segments(self):
        return [self.segmentation.GetSegment(each).GetName() for each in self.segmentation.GetSegmentIDs()]

    @property
    def affine(self):
        """Slicer's own, which is not the file's if that is left-handed."""
        self.volume.GetIJKToRASMatrix(matrix := vtk.vtkMatrix4x4())
        return slicer.util.arrayFromVTKMatrix(matrix)

    def voxels(self):
        return slicer.util.arrayFromVolume(self.volume).T

    def segment(self, name):
        found = self.segmentation.GetSegmentIdBySegmentName(name)
        return slicer.util.arrayFromSegmentBinaryLabelmap(self.widget._segmentNode, found, self.volume).T > 0

    def points_of(self, name):
        """Where a segment's voxels are in the world, also those outside the volume."""
        self.widget._segmentNode.GetBinaryLabelmapRepresentation(name, labelmap := slicer.vtkOrientedImageData())
        return _points(labelmap)

    def paint(self, name, inside):
        """Replace one segment and leave the others, as the editor does when segments may overlap."""
        found = self.segmentation.GetSegmentIdBySegmentName(name)
        self.segmentation.SeparateSegmentLabelmap(found)
        values = np.ascontiguousarray(inside.T, np.uint8)
        slicer.util.updateSegmentBinaryLabelmapFromArray(values, self.widget._segmentNode, found, self.volume)

    def click(self, name, foreground, background=(), *, model="clicks", roi=()):
        """Place points on voxels in the SmartEdit panel, the last of which is the newest."""
        widget, points = self.widget, {"foreground": list(foreground), "background": list(background)}
        self.ui.labelComboBox.currentText, self.ui.deepgrowModelSelector.currentText = name, model
        self.ui.freezeUpdateCheckBox.checked = False
        self.ui.embeddedSegmentEditorWidget.effectByName = lambda effect: self._logical_operators(name)
        slicer.qSlicerSegmentEditorAbstractEffect = MagicMock(ModificationModeSet="set", ModificationModeAdd="add")
        widget.getControlPointsXYZ, widget.getROIPointsXYZ = lambda node, kind: points[kind], lambda node: list(roi)
        widget.onClickDeepgrow([*foreground, *background][-1])

    def scribble(self, name, foreground, background):
        """Paint both kinds of scribble, and press Update."""
        self.widget.ensureScribblesLayersPresent()
        self.paint("foreground_scribbles", foreground)
        self.paint("background_scribbles", background)
        self.ui.scribLabelComboBox.currentText, self.widget.getROIPointsXYZ = name, lambda node: []
        self.widget.onUpdateScribbles()

    def _logical_operators(self, name):
        """The segment editor's effect, which is part of the application."""
        kept = self.segment(name)

        def set_voxel(i, j, k, component, value):
            kept[i, j, k] = value

        def modify(labelmap, mode):
            new = np.zeros_like(kept)
            new[tuple(np.rint(apply_affine(np.linalg.inv(self.affine), _points(labelmap))).astype(int).T)] = True
            self.paint(name, new | kept if mode == "add" else new)

        labelmap = MagicMock(GetDimensions=lambda: kept.shape, SetScalarComponentFromDouble=set_voxel)
        return MagicMock(selectedSegmentLabelmap=lambda: labelmap, modifySelectedSegmentByLabelmap=modify)

    def _import_plugin(self):
        scripted = types.ModuleType("slicer.ScriptedLoadableModule")
        for kind in ("", "Widget", "Logic", "Test"):
            setattr(scripted, f"ScriptedLoadableModule{kind}", type(kind, (), {"__init__": lambda *_: None}))
        qt = MagicMock(QObject=object, QDialog=object)
        qt.QSettings.return_value.value.side_effect = lambda key, default: default
        stand_ins = {
            "qt": qt,
            "ctk": MagicMock(),
            "vtkSegmentationCore": slicer,
            "SampleData": MagicMock(SampleDataLogic=lambda: MagicMock(downloadFromURL=self._download)),
            "sitkUtils": MagicMock(PushVolumeToSlicer=self._push),
            "slicer.i18n": MagicMock(tr=str),
            "slicer.ScriptedLoadableModule": scripted,
        }
        spec = importlib.util.spec_from_file_location("MONAILabel", PLUGIN)
        plugin = importlib.util.module_from_spec(spec)
        with patch.dict(sys.modules, stand_ins), patch.object(sys, "path", [str(PLUGIN.parent), *sys.path]):
            spec.loader.exec_module(plugin)
        return plugin

    def _load_volume(self, path):
        if Path(path).suffix in (".png", ".jpg"):  # the application has ITK's readers for these; slicer-core does not
            sitk.WriteImage(sitk.ReadImage(path), path := self._folder / "picture.nrrd")
        return self._volumes.AddArchetypeVolume(str(path), Path(path).stem, 0)

    def _download(self, nodeNames, fileNames, uris, checksums):
        """Like Slicer's own download, it sends no credentials."""
        path = self._folder / fileNames
        path.write_bytes(httpx.get(uris, trust_env=False, timeout=120).raise_for_status().content)
        node = self._load_volume(path)
        node.SetName(nodeNames)
        return [node]

    def _save_node(self, node, path):
        node.AddDefaultStorageNode()
        node.GetStorageNode().SetFileName(path)
        assert node.GetStorageNode().WriteData(node)

    def _push(self, image, target, className):
        """Slicer hands an ITK image over in memory, with its geometry as it is."""
        affine = np.eye(4)
        affine[:3, :3] = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
        affine[:3, 3] = image.GetOrigin()
        data = vtk.vtkImageData()
        data.SetDimensions(image.GetSize())
        data.GetPointData().SetScalars(numpy_to_vtk(sitk.GetArrayFromImage(image).ravel(), deep=True))
        node = self.context.AddNewNodeByClass(className)
        node.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(LPS @ affine))
        node.SetAndObserveImageData(data)
        return node
