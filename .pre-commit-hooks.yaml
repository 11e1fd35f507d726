- id: shapeir
  name: shapeir
  description: Check ONNX models for faults in shapes, types and structure.
  entry: shapeir check --changed
  language: python
  # Weights, baselines and plugins can have any name, so shapeir gets every changed file.
  # It must also run when a commit only deletes files.
  always_run: true
  require_serial: true
