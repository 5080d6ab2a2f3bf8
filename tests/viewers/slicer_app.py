"""MONAI Label's own Slicer plugin, unmodified, on Slicer's real scene, volume, segmentation and segment editor code.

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
from nibabel.affines import apply_affine, from_matvec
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


def _values(labelmap):
    return vtk_to_numpy(labelmap.GetPointData().GetScalars()).reshape(labelmap.GetDimensions()[::-1]).T


def _affine_of(labelmap):
    """From an index of `_values` to the world."""
    labelmap.GetImageToWorldMatrix(matrix := vtk.vtkMatrix4x4())
    return slicer.util.arrayFromVTKMatrix(matrix) @ from_matvec(np.eye(3), labelmap.GetExtent()[::2])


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
        self._editor = slicer.vtkSlicerSegmentEditorLogic()
        self._editor.SetMRMLScene(self.context)
        self.ui.embeddedSegmentEditorWidget = self._editor_widget()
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
        return apply_affine(_affine_of(labelmap), np.argwhere(_values(labelmap)))

    def paint(self, name, inside):
        """Erase and brush until a segment is this. By Slicer's default, the brush takes voxels from the others."""
        self._select(self.segmentation.GetSegmentIdBySegmentName(name))
        for voxels, mode in (
            (~inside, self._editor.ModificationModeRemove),
            (inside, self._editor.ModificationModeAdd),
        ):
            assert self._editor.ResetModifierLabelmapToDefault()
            brush = self._editor.GetModifierLabelmap()
            to_brush = np.linalg.solve(_affine_of(brush), self.affine)
            _values(brush)[*np.rint(apply_affine(to_brush, np.argwhere(voxels))).astype(int).T] = 1
            self._modify(brush, mode)

    def click(self, name, foreground, background=(), *, model="clicks", roi=()):
        """Place points on voxels in the SmartEdit panel, the last of which is the newest."""
        self._place(name, foreground, background, model, roi)
        self.widget.onClickDeepgrow([*foreground, *background][-1])

    def update(self, name, foreground, background=(), *, model="clicks", roi=(), red_view_at=(0, 0, 0)):
        """Press Update in the SmartEdit panel, with these points and the red view through a voxel."""
        self._place(name, foreground, background, model, roi)
        red_view = slicer.app.layoutManager().sliceWidget("Red").sliceLogic()
        red_view.GetSliceOffset.return_value = apply_affine(self.affine, red_view_at)[2]
        self.widget.onUpdateDeepgrow()

    def scribble(self, name, foreground, background):
        """Paint both kinds of scribble, and press Update."""
        self.widget.ensureScribblesLayersPresent()
        self.widget.updateScribToolLayerFromMode()  # from here on, the plugin lets segments overlap
        self.paint("foreground_scribbles", foreground)
        self.paint("background_scribbles", background)
        self.ui.scribLabelComboBox.currentText = name
        self.widget.getROIPointsXYZ = lambda node: []
        self.widget.onUpdateScribbles()

    def _place(self, name, foreground, background, model, roi):
        points = {"foreground": list(foreground), "background": list(background)}
        self.ui.labelComboBox.currentText = name
        self.ui.deepgrowModelSelector.currentText = model
        self.ui.freezeUpdateCheckBox.checked = False
        self.widget.getControlPointsXYZ = lambda node, kind: points[kind]
        self.widget.getROIPointsXYZ = lambda node: list(roi)

    def _editor_widget(self):
        """The Qt widget and its effects hand their work on to the editor's logic, and so does this."""
        slicer.qSlicerSegmentEditorAbstractEffect = slicer.vtkSlicerSegmentEditorLogic
        effect = MagicMock(selectedSegmentLabelmap=self._selected, modifySelectedSegmentByLabelmap=self._modify)
        return MagicMock(setCurrentSegmentID=self._select, effectByName=lambda name: effect)

    def _select(self, segment_id):
        self._editor.SetSegmentEditorNode(self.widget.logic.get_segment_editor_node())
        self._editor.SetSegmentationNode(self.widget._segmentNode)
        self._editor.SetSourceVolumeNode(self.volume)
        self._editor.SetCurrentSegmentID(segment_id)

    def _selected(self):
        assert self._editor.UpdateSelectedSegmentLabelmap()
        return self._editor.GetSelectedSegmentLabelmap()

    def _modify(self, labelmap, mode):
        selected = self._editor.GetCurrentSegmentID()
        self._editor.ModifySegmentByLabelmap(self.widget._segmentNode, selected, labelmap, mode, False, False)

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
