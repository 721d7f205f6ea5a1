"""The bundled robots: one TOML file and one URDF each."""
