# For Kairos: put this in the image as /system/oem/95_mcfgd.yaml, or on a node as /oem/95_mcfgd.yaml, and reboot.
name: Keep mcfgd's folders
stages:
  rootfs:
    - name: Add to the persistent paths
      environment_file: /run/cos/extra-layout.env
      environment:
        PERSISTENT_STATE_PATHS: /etc/mcfgd /var/lib/mcfgd
