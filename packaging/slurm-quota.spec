# Packs what `make` built; packaging/rpm defines the macros.
%global debug_package %{nil}
%global _build_id_links none

Name:       slurm-quota
Version:    %{quota_version}
Release:    1.slurm%{slurm_version}%{?dist}
Summary:    Hard and soft job limits for Slurm
License:    GPL-2.0-or-later AND MIT AND Zlib
%{?controller_needs:Requires: %{controller_needs}}
Recommends: %{name}-client

%description
A job_submit plugin for slurmctld, built for exactly this version of Slurm.
It does nothing until JobSubmitPlugins in slurm.conf lists quota.

%package client
Summary:    squota and --on-limit, for users of slurm-quota
# NOTICES says why squota is under version 3.
License:    GPL-3.0-or-later AND GPL-2.0-or-later AND Apache-2.0 AND BSD-3-Clause AND ISC AND MIT AND Zlib
%{?client_needs:Requires: %{client_needs}}

%description client
squota shows usage against each limit, and why a job waits.
To add --on-limit, put "optional spank_quota.so" in plugstack.conf.

%install
DESTDIR=%{buildroot} PREFIX=%{_prefix} PLUGIN_DIR=%{plugin_dir} %{checkout}/packaging/install controller client
strip --strip-debug %{buildroot}%{plugin_dir}/*.so %{buildroot}%{_bindir}/squota
# rpm 4.14 finds the glibc that a library needs only if the library is executable.
chmod 755 %{buildroot}%{plugin_dir}/*.so
install -D -m 644 -t %{buildroot}%{_datadir}/licenses/%{name} %{checkout}/LICENSE %{checkout}/packaging/NOTICES
install -D -m 644 -t %{buildroot}%{_datadir}/licenses/%{name}-client \
    %{checkout}/LICENSE %{checkout}/packaging/NOTICES %{checkout}/packaging/GPL-3.0

%files
%license %{_datadir}/licenses/%{name}
%{plugin_dir}/job_submit_quota.so

%files client
%license %{_datadir}/licenses/%{name}-client
%{_bindir}/squota
%{plugin_dir}/spank_quota.so
%{_mandir}/man1/*
%{_mandir}/man5/*
%{_datadir}/%{name}
%{_datadir}/bash-completion/completions/squota
%{_datadir}/fish/vendor_completions.d/squota.fish
%{_datadir}/zsh/site-functions/_squota
