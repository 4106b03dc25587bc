//! Open MPI's and Hydra's variables that restrict where messages go.
//!
//! They are read with the settings, so they hold under any launcher. Each narrows what Tutti's own settings allow, and
//! one that can't be obeyed stops a job that it concerns.

use std::collections::BTreeMap;
use std::fs;
use std::net::IpAddr;

use ipnet::IpNet;

use super::{Setting, Settings};

/// What precedes a parameter's name in the environment.
pub const MCA_PREFIX: &str = "OMPI_MCA_";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Restriction {
    Transports,
    /// Which of Open MPI's layers carries messages. Only `ob1` heeds the transports.
    Layers,
    OnlyInterfaces,
    NotInterfaces,
    NotFamily,
    Ports,
    RdmaDevices,
}

pub const RESTRICTIONS: [(Restriction, &[&str]); 7] = [
    (Restriction::Transports, &["OMPI_MCA_btl"]),
    (Restriction::Layers, &["OMPI_MCA_pml"]),
    (
        Restriction::OnlyInterfaces,
        &["OMPI_MCA_btl_tcp_if_include", "HYDRA_IFACE", "MPIR_CVAR_NEMESIS_TCP_NETWORK_IFACE"],
    ),
    (Restriction::NotInterfaces, &["OMPI_MCA_btl_tcp_if_exclude"]),
    (Restriction::NotFamily, &["OMPI_MCA_btl_tcp_disable_family"]),
    (
        Restriction::Ports,
        &[
            "OMPI_MCA_btl_tcp_port_min_v4",
            "OMPI_MCA_btl_tcp_port_range_v4",
            "OMPI_MCA_btl_tcp_port_min_v6",
            "OMPI_MCA_btl_tcp_port_range_v6",
        ],
    ),
    (
        Restriction::RdmaDevices,
        &[
            "OMPI_MCA_btl_openib_if_include",
            "OMPI_MCA_btl_openib_if_exclude",
            "OMPI_MCA_btl_openib_ipaddr_include",
            "OMPI_MCA_btl_openib_ipaddr_exclude",
            "OMPI_MCA_btl_ofi_provider_include",
            "OMPI_MCA_btl_ofi_provider_exclude",
            "OMPI_MCA_mtl_ofi_provider_include",
            "OMPI_MCA_mtl_ofi_provider_exclude",
            "OMPI_MCA_opal_common_ofi_provider_include",
            "OMPI_MCA_opal_common_ofi_provider_exclude",
        ],
    ),
];

/// Pairs of variables in which launchers give the ranks on this host, and in all.
const LOCAL_AND_WHOLE: [[&str; 2]; 2] =
    [["OMPI_COMM_WORLD_LOCAL_SIZE", "OMPI_COMM_WORLD_SIZE"], ["MPI_LOCALNRANKS", "PMI_SIZE"]];
const SLURM_HOSTS: &str = "SLURM_STEP_NUM_NODES";

const LOOPBACK: &str = "127.0.0.0/8";
const MEMORY_COMPONENTS: [&str; 3] = ["sm", "vader", "smcuda"];
const RDMA_COMPONENTS: [&str; 6] = ["openib", "ofi", "uct", "usnic", "ugni", "portals4"];

/// The names of this host's RDMA devices.
pub fn rdma_devices() -> Vec<String> {
    let devices = ["/sys/class/infiniband", "/sys/class/cxi"].into_iter().flat_map(fs::read_dir).flatten().flatten();
    devices.map(|device| device.file_name().to_string_lossy().into()).collect()
}

pub fn words(list: &str) -> impl Iterator<Item = &str> {
    list.split([',', ' ', '\t']).filter(|word| !word.is_empty())
}

/// Whether a `list` of names and subnets, such as that of `TUTTI_INTERFACES`, has this address of this interface.
pub fn lists_interface(list: &str, interface: &str, address: &IpAddr) -> bool {
    words(list).any(|word| word == interface || word.parse().is_ok_and(|subnet: IpNet| subnet.contains(address)))
}

/// A list of Open MPI's components: those to use, or after `^` those not to.
#[derive(Clone, Copy)]
struct Components<'a> {
    list: &'a str,
    excludes: bool,
}

impl Components<'_> {
    fn names(self, component: &str) -> bool {
        words(self.list).any(|word| word.trim_start_matches('^').eq_ignore_ascii_case(component))
    }

    fn allows(self, component: &str) -> bool {
        self.names(component) != self.excludes
    }
}

/// The ways in which ranks may reach each other.
#[derive(Clone, Copy)]
struct Ways {
    memory: bool,
    tcp: bool,
    rdma: bool,
}

/// The variables that matter here.
#[derive(Default)]
pub(super) struct Restrictions(BTreeMap<&'static str, String>);

impl Restrictions {
    pub fn note(&mut self, name: &[u8], value: impl FnOnce() -> String) {
        let restrictions = RESTRICTIONS.iter().flat_map(|restriction| restriction.1);
        let mut known = restrictions.chain(LOCAL_AND_WHOLE.as_flattened()).chain([&SLURM_HOSTS]);
        if let Some(name) = known.find(|known| known.as_bytes() == name) {
            self.0.insert(name, value().trim().into());
        }
    }

    /// The variables of that kind that are set, with their values.
    fn of(&self, kind: Restriction) -> impl Iterator<Item = (&'static str, &str)> {
        let names = RESTRICTIONS.iter().filter(move |restriction| restriction.0 == kind).flat_map(|found| found.1);
        names.filter_map(|&name| Some((name, self.0.get(name).filter(|value| !value.is_empty())?.as_str())))
    }

    fn has_other_hosts(&self) -> bool {
        let differs = |[local, whole]: [&str; 2]| Some(self.0.get(local)? != self.0.get(whole)?);
        let in_slurm = || self.0.get(SLURM_HOSTS).is_some_and(|hosts| hosts != "1");
        LOCAL_AND_WHOLE.into_iter().find_map(differs).unwrap_or_else(in_slurm)
    }

    fn components(&self, kind: Restriction) -> Components<'_> {
        let list = self.of(kind).next().map_or("^", |variable| variable.1);
        Components { list, excludes: list.starts_with('^') }
    }

    fn ways(&self) -> Ways {
        let (transports, layers) = (self.components(Restriction::Transports), self.components(Restriction::Layers));
        if !layers.allows("ob1") {
            return Ways { memory: true, tcp: true, rdma: true };
        }
        let (memory, rdma) = if transports.excludes {
            // Where UCX may be used, `^openib` only says to leave InfiniBand to that.
            let rdma = transports.allows("openib") || layers.allows("ucx");
            (transports.allows("sm") && transports.allows("vader"), rdma)
        } else {
            let names_any = |components: &[&str]| components.iter().any(|component| transports.names(component));
            (names_any(&MEMORY_COMPONENTS), names_any(&RDMA_COMPONENTS))
        };
        Ways { memory, tcp: transports.allows("tcp"), rdma }
    }

    pub fn apply(&self, settings: &mut Settings) -> Result<(), String> {
        self.narrow_interfaces(settings, addresses_of_this_host)?;
        self.narrow_transport(settings, || !rdma_devices().is_empty())
    }

    fn narrow_transport(&self, settings: &mut Settings, has_rdma: impl Fn() -> bool) -> Result<(), String> {
        let (ways, has_other_hosts, own) = (self.ways(), self.has_other_hosts(), settings.show(Setting::Transport));
        let refusal = |what: &str| {
            let list = self.components(Restriction::Transports).list;
            Err(format!("Open MPI's parameter btl is {list:?}, which rules out {what}; change it, or unset it"))
        };
        let chosen = match (&*own, ways) {
            ("shm" | "shm+tcp", Ways { memory: false, .. })
            | ("tcp" | "shm+tcp", Ways { tcp: false, .. })
            | ("ofi", Ways { rdma: false, .. }) => {
                return refusal(&format!("TUTTI_TRANSPORT={own}"));
            }
            ("auto", Ways { memory: false, tcp: true, .. }) => "tcp",
            ("auto", Ways { tcp: false, .. }) if !has_other_hosts => "shm",
            ("auto", Ways { tcp: false, rdma: true, .. }) if has_rdma() => "ofi",
            ("auto", Ways { tcp: false, .. }) => return refusal("every network between this job's hosts"),
            ("auto", Ways { rdma: false, .. }) => "shm+tcp",
            (own, _) => own,
        };
        let unheeded = |kind, advice: &str| match self.of(kind).next() {
            Some((name, _)) if has_other_hosts => Err(format!("Tutti can't obey {name}; {advice}")),
            _ => Ok(()),
        };
        if chosen != "ofi" {
            unheeded(Restriction::Ports, "unset it, and open all ports between the job's hosts")?;
        }
        if chosen == "ofi" || (chosen == "auto" && self.of(Restriction::RdmaDevices).next().is_some() && has_rdma()) {
            unheeded(Restriction::RdmaDevices, "unset it, and use libfabric's variables, such as FI_PROVIDER")?;
        }
        if !ways.tcp {
            // Ports and spawned jobs use TCP whatever the transport, so they must stay on this host.
            settings.assign(Setting::Interfaces.declaration().variable, LOOPBACK)?;
        }
        settings.assign(Setting::Transport.declaration().variable, chosen)
    }

    /// Leaves in the setting those of the host's `addresses` that every list allows.
    fn narrow_interfaces(
        &self,
        settings: &mut Settings,
        addresses: impl FnOnce() -> Vec<(String, IpAddr)>,
    ) -> Result<(), String> {
        use Restriction::{NotFamily, NotInterfaces, OnlyInterfaces};
        let kinds = [OnlyInterfaces, NotInterfaces, NotFamily];
        let names: Vec<_> = kinds.into_iter().flat_map(|kind| self.of(kind)).map(|variable| variable.0).collect();
        if names.is_empty() {
            return Ok(());
        }
        let own = settings.show(Setting::Interfaces);
        let includes: Vec<_> =
            self.of(OnlyInterfaces).map(|variable| variable.1).chain((!own.is_empty()).then_some(&*own)).collect();
        let is_allowed = |(interface, address): &(String, IpAddr)| {
            includes.iter().all(|list| lists_interface(list, interface, address))
                && !self.of(NotInterfaces).any(|(_, list)| lists_interface(list, interface, address))
                && !self.of(NotFamily).any(|(_, family)| family == if address.is_ipv4() { "4" } else { "6" })
        };
        let mut allowed: Vec<_> = addresses().into_iter().filter(is_allowed).map(|found| found.1).collect();
        if includes.is_empty() && !allowed.iter().all(IpAddr::is_loopback) {
            allowed.retain(|address| !address.is_loopback());
        }
        let subnets: Vec<_> = allowed.into_iter().map(|address| IpNet::from(address).to_string()).collect();
        // This names no interface. It is an error only where TCP comes to be needed, and then tells the cause.
        let none = || format!("what is allowed by {}", names.join(" and "));
        let text = if subnets.is_empty() { none() } else { subnets.join(",") };
        settings.assign(Setting::Interfaces.declaration().variable, &text)
    }
}

/// Each with the name of its interface.
fn addresses_of_this_host() -> Vec<(String, IpAddr)> {
    if_addrs::get_if_addrs().into_iter().flatten().map(|found| (found.name.clone(), found.ip())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The transport and the interfaces. A name in lower case is that of a parameter.
    fn outcome(variables: &str, has_rdma: bool) -> String {
        let (mut settings, mut restrictions) = (Settings::default(), Restrictions::default());
        for (name, value) in variables.split_whitespace().flat_map(|variable| variable.split_once('=')) {
            let prefix = if name.starts_with(char::is_lowercase) { MCA_PREFIX } else { "" };
            restrictions.note(format!("{prefix}{name}").as_bytes(), || value.into());
            name.starts_with("TUTTI_").then(|| settings.assign(name, value).unwrap());
        }
        let host = [("lo", "127.0.0.1"), ("docker0", "172.17.0.1"), ("ib0", "10.1.0.5"), ("ib0", "fd00::5")];
        let addresses = || host.map(|(name, address)| (name.into(), address.parse().unwrap())).into();
        restrictions.narrow_interfaces(&mut settings, addresses).unwrap();
        let shown =
            |settings: &Settings| [Setting::Transport, Setting::Interfaces].map(|own| settings.show(own)).join(" ");
        restrictions.narrow_transport(&mut settings, || has_rdma).map_or_else(|error| error, |()| shown(&settings))
    }

    #[test]
    fn interfaces_are_those_that_every_list_allows() {
        for (variables, expected) in [
            ("TUTTI_INTERFACES=ib0 btl_tcp_if_include=", "ib0"),
            ("btl_tcp_if_include=lo,10.0.0.0/8", "127.0.0.1/32,10.1.0.5/32"),
            ("btl_tcp_if_exclude=docker0", "10.1.0.5/32,fd00::5/128"),
            ("btl_tcp_if_exclude=docker0,ib0", "127.0.0.1/32"),
            ("HYDRA_IFACE=ib0 btl_tcp_disable_family=4", "fd00::5/128"),
            ("TUTTI_INTERFACES=ib0 btl_tcp_if_include=docker0", "what is allowed by OMPI_MCA_btl_tcp_if_include"),
        ] {
            assert_eq!(outcome(variables, false), format!("auto {expected}"), "{variables}");
        }
    }

    #[test]
    fn a_transport_that_is_ruled_out_is_never_used() {
        // On one host, on several without RDMA, and on several with it.
        for (variables, expected) in [
            ("btl=^openib", ["auto", "auto", "auto"]),
            ("pml=ucx btl=^vader,tcp,openib", ["auto", "auto", "auto"]),
            ("pml=ob1 btl=^openib", ["shm+tcp"; 3]),
            ("btl=self,vader,tcp", ["shm+tcp"; 3]),
            ("btl=TCP,self btl_openib_if_include=mlx5_0", ["tcp", "tcp", "tcp"]),
            ("btl=self,sm", ["shm 127.0.0.0/8", "every network", "every network"]),
            ("btl=^tcp", ["shm 127.0.0.0/8", "every network", "ofi 127.0.0.0/8"]),
            ("btl=self,sm TUTTI_TRANSPORT=tcp", ["rules out TUTTI_TRANSPORT=tcp"; 3]),
            ("btl_tcp_port_min_v4=5000", ["auto", "can't obey", "can't obey"]),
            ("mtl_ofi_provider_include=efa", ["auto", "auto", "can't obey"]),
        ] {
            let hosts = [
                ("MPI_LOCALNRANKS=2 PMI_SIZE=2", true),
                ("SLURM_STEP_NUM_NODES=2", false),
                ("MPI_LOCALNRANKS=1 PMI_SIZE=2", true),
            ];
            for ((hosts, has_rdma), expected) in hosts.into_iter().zip(expected) {
                let outcome = outcome(&format!("{variables} {hosts}"), has_rdma);
                let matches =
                    if expected.contains(' ') { outcome.contains(expected) } else { outcome.trim() == expected };
                assert!(matches, "{variables} {hosts}: {outcome}");
            }
        }
    }
}
