#!/bin/sh
# The guest's first process. It mounts what is the guest's own, and becomes systemd.
set -eu
export PATH=/usr/sbin:/usr/bin:/sbin:/bin
mount -t proc proc /proc
mount /dev/ubda /mnt
if [ ! -d /mnt/etc ]; then
    cp -R "$ON_HOST/first/." /mnt
    install -d -m 1777 /mnt/var/tmp
fi
mount --bind "$ON_HOST/share" /srv
mount --bind "$PYTHON" "$ON_HOST/opt/python"
mount --bind "$LIBRARIES" "$ON_HOST/opt/libraries"
mount --rbind "$ON_HOST/opt" /opt
mount --bind /mnt/etc /etc
mount --bind /mnt/var /var
mount -t tmpfs tmpfs /tmp
# Empty, or a host that is a container would make the guest pass for one.
container='' exec /lib/systemd/systemd
