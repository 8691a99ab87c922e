# shellcheck shell=bash
# An OpenSSH server that lets the current user in with one key.
#   TEST_SSH_PORT  where it listens.
#   TEST_SSH_KEYS  a folder with the keys `host`, `client` and `stranger`, each with its .pub.

TEST_SSH_KEYS=${folder:?}/ssh
TEST_SSH_PORT=$(free_port)
export TEST_SSH_KEYS TEST_SSH_PORT

mkdir "$TEST_SSH_KEYS"
for key in host client stranger; do
  ssh-keygen -q -t ed25519 -N '' -C "$key" -f "$TEST_SSH_KEYS/$key"
done
[ "$EUID" != 0 ] || mkdir -p /run/sshd # Root's sshd needs it, and only the system's service makes it.

cat >"$TEST_SSH_KEYS/sshd_config" <<END
ListenAddress 127.0.0.1:$TEST_SSH_PORT
HostKey $TEST_SSH_KEYS/host
AuthorizedKeysFile $TEST_SSH_KEYS/client.pub
AuthenticationMethods publickey
PidFile none
StrictModes no
MaxStartups 100
# Keeps the user's own start-up files out of the tests.
SetEnv HOME=$TEST_SSH_KEYS
PermitUserRC no
END
serve "$TEST_SSH_PORT" /usr/sbin/sshd -D -e -f "$TEST_SSH_KEYS/sshd_config"
