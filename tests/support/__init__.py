"""What the tests share: recordings, checkpoints, the op table and daemons' clients."""
