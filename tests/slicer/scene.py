"""A scene of 3D Slicer's own libraries, used as the MONAI Label extension uses them.

It runs in Slicer's Python. Each line of input is a method and its arguments, as JSON.
"""

import json
import sys
import urllib.error
import urllib.request

import slicer
import vtk

Logic = slicer.vtkSlicerSegmentationsModuleLogic


class Scene:
    def _clear_scene(self):
        self.scene = slicer.vtkMRMLScene()
        colours = self.scene.AddNewNodeByClassWithID(
            "vtkMRMLColorTableNode", "Labels", "vtkMRMLColorTableNodeLabels"
        )
        colours.SetTypeToLabels()
        self.logic = Logic()
        self.logic.SetMRMLScene(self.scene)

    def open(self, path):
        """A scan, with an empty segmentation. Returns its shape and affine."""
        self._clear_scene()
        self.volume = self._read(path, "vtkMRMLScalarVolumeNode")
        self.node = self.scene.AddNewNodeByClass("vtkMRMLSegmentationNode")
        self.node.SetReferenceImageGeometryParameterFromVolumeNode(self.volume)
        self.volume.GetIJKToRASMatrix(matrix := vtk.vtkMatrix4x4())
        return self.volume.GetImageData().GetDimensions(), matrix.GetData()

    def download(self, url, path):
        """Slicer's sample data module does this, with no token and with certificates checked."""
        try:
            urllib.request.urlretrieve(url, path)
        except urllib.error.URLError as error:
            return str(error)
        return None

    def run_startup_script(self, code):
        exec(code, {})

    def save_scan(self, path):
        self._write(self.volume, path)

    def add_segments(self, names):
        segmentation = self.node.GetSegmentation()
        for name in names:
            if not segmentation.GetSegmentIdBySegmentName(name):
                segmentation.AddEmptySegment(name, name)

    def apply(self, path, names):
        """A server's reply: value n replaces the n-th of these segments."""
        labels = self._read(path, "vtkMRMLLabelMapVolumeNode")
        assert Logic.ImportLabelmapToSegmentationNode(labels, self.node, _strings(names))
        self.scene.RemoveNode(labels)

    def paint(self, path, name, overwrite):
        """Add a mask to a segment, as the Segment Editor's brush does."""
        mask = Logic.CreateOrientedImageDataFromVolumeNode(
            self._read(path, "vtkMRMLLabelMapVolumeNode")
        )
        editor = self.scene.AddNewNodeByClass("vtkMRMLSegmentEditorNode")
        editor.SetAndObserveSegmentationNode(self.node)
        editor.SetAndObserveSourceVolumeNode(self.volume)
        editor.SetSelectedSegmentID(name)
        editor.SetOverwriteMode(editor.OverwriteAllSegments if overwrite else editor.OverwriteNone)
        logic = slicer.vtkSlicerSegmentEditorLogic()
        logic.SetMRMLScene(self.scene)
        logic.SetSegmentEditorNode(editor)
        logic.ModifySegmentByLabelmap(
            self.node, name, mask, logic.ModificationModeAdd, False, False
        )

    def clear(self, names):
        for name in names:
            Logic.ClearSegment(self.node, name)

    def segments(self):
        return list(self.node.GetSegmentation().GetSegmentIDs())

    def export(self, path, names):
        """These segments as one label map on the scan's grid."""
        labels = self.scene.AddNewNodeByClass("vtkMRMLLabelMapVolumeNode")
        assert Logic.ExportSegmentsToLabelmapNode(self.node, _strings(names), labels, self.volume)
        self._write(labels, path)
        self.scene.RemoveNode(labels)

    def save_layers(self, path):
        self._write(self.node, path)

    def _read(self, path, kind):
        node = self.scene.AddNewNodeByClass(kind)
        storage = self.scene.AddNewNodeByClass("vtkMRMLVolumeArchetypeStorageNode")
        storage.SetFileName(path)
        assert storage.ReadData(node)
        return node

    def _write(self, node, path):
        storage = self.scene.AddNode(node.CreateDefaultStorageNode())
        storage.SetFileName(path)
        assert storage.WriteData(node)


def _strings(names):
    strings = vtk.vtkStringArray()
    for name in names:
        strings.InsertNextValue(name)
    return strings


if __name__ == "__main__":
    scene = Scene()
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        print(json.dumps(getattr(scene, method)(*arguments)), flush=True)  # noqa: T201
