- id: shapeir
  name: shapeir
  description: Check ONNX models for faults in shapes, types and structure.
  entry: shapeir check
  language: python
  files: (?i)\.onnx(txt|text|json)?$
  require_serial: true
