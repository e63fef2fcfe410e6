"""The files of `bridgelog grafana init`. `files` lists them, and `folder` writes them."""
