"""Ready policies for popular servers, one YAML file each."""
