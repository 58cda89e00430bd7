version: v2
lint:
  use:
    - STANDARD
  except:
    # Users type the service's name: upsweep.v1.Upsweep/Scan.
    - SERVICE_SUFFIX
  ignore:
    # Its names are gRPC's.
    - grpc
