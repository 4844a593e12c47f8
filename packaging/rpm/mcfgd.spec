# packaging/build stages the files and defines the macros that are not defined here.
%global debug_package %{nil}
%global __os_install_post %{nil}
%global _build_id_links none
%global _binary_payload w6.gzdio
%global _buildhost reproducible
%global _build_name_fmt %%{NAME}-%%{VERSION}-%%{RELEASE}.%%{ARCH}.rpm
%global use_source_date_epoch_as_buildtime 1
%global clamp_mtime_to_source_date_epoch 1

Name: mcfgd
Version: %{mcfgd_version}
Release: %{mcfgd_release}
Summary: %{mcfgd_summary}
License: Apache-2.0
Group: System/Management
# SUSE's is dbus-1.
Requires: (dbus or dbus-1 or dbus-broker)
Requires: systemd
Requires(post): systemd
Requires(preun): systemd

%description
%{mcfgd_description}

%install
cp -a '%{staged}/.' '%{buildroot}'

# rpm-ostree passes over every systemctl command but preset.
%post
if [ "$1" -eq 1 ]; then
  systemctl --quiet --no-reload preset mcfgd.service mcfgd-boot.service || :
fi
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload || :
  if [ "$1" -eq 1 ]; then
    if systemctl --quiet is-enabled mcfgd.service; then systemctl start mcfgd.service || :; fi
  else
    systemctl try-restart mcfgd.service mcfgd-controller.service || :
  fi
fi

%preun
if [ "$1" -eq 0 ]; then
  systemctl --quiet --no-reload disable mcfgd.service mcfgd-controller.service || :
  if [ -d /run/systemd/system ]; then
    systemctl stop mcfgd.service mcfgd-controller.service mcfgd-boot.service || :
  fi
fi

%postun
if [ "$1" -eq 0 ] && [ -d /run/systemd/system ]; then
  systemctl daemon-reload || :
fi

# /var/lib/mcfgd is not the package's: it holds the only originals of the files that mcfgd replaced.
%files
%dir /etc/mcfgd
%dir /etc/mcfgd/manifests
/usr/bin/mcfgd
/usr/lib/systemd/system/mcfgd*.service
/usr/lib/systemd/system-preset/50-mcfgd.preset
/usr/share/bash-completion/completions/mcfgd
/usr/share/fish/vendor_completions.d/mcfgd.fish
/usr/share/zsh/site-functions/_mcfgd
%doc /usr/share/doc/mcfgd
%doc /usr/share/man/man1/mcfgd*.1.gz
%license /usr/share/licenses/mcfgd

%changelog
* %{mcfgd_date} %{packager} - %{version}-%{release}
- Package of mcfgd %{version}.
