# The programs with which tests/deploy checks the deployment. They are large and no build needs
# them, so tests/deploy/install-tools.sh installs them apart from the toolchain.
name: upsweep-deploy
channels:
  - conda-forge
  - nodefaults
dependencies:
  - kubernetes-helm=4.2
  - kubernetes-client=1.34
  - kubernetes-server=1.34
  - etcd=3.4
  - prometheus=2.34
  - docker-compose=5
  - k6=1.2
  - grpcurl=1.9
  - bubblewrap=0.11
  - curl=8
