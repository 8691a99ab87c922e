# shellcheck shell=bash
# The tests start and kill NATS nodes of their own, so this only finds the program.
#   TEST_NATS_SERVER        its path.
#   TEST_NATS_CERTIFICATES  a folder with server.pem and server.key, signed by TEST_CA.

TEST_NATS_SERVER=$(PATH=$PATH:/usr/sbin command -v nats-server)
export TEST_NATS_SERVER TEST_NATS_CERTIFICATES=${folder:?}
