version: v2
lint:
  use:
    - STANDARD
  except:
    # Each side sends batches that are named for their sender, whichever side opened the stream.
    - RPC_REQUEST_STANDARD_NAME
    - RPC_RESPONSE_STANDARD_NAME
    - RPC_REQUEST_RESPONSE_UNIQUE
