"""What the OHIF viewer needs: its files, scans as DICOMweb, and the editor's own routes."""
