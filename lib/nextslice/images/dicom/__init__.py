"""DICOM series, SEG and RTSTRUCT, in folders and on a PACS."""
