//! Traffic from inside a pod's network namespace. It takes the pod's routes and rules, and needs no program in the pod.

use std::{
    fs::File,
    io,
    net::{self, IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    os::fd::AsFd,
    thread,
};

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use tokio::net::{TcpSocket, UdpSocket};

const DNS_PORT: u16 = 53;
/// Asks for the address of a name that a cluster's DNS knows without forwarding.
const DNS_QUERY: &[u8] =
    b"mc\x01\0\0\x01\0\0\0\0\0\0\x0akubernetes\x07default\x03svc\x07cluster\x05local\0\0\x01\0\x01";

/// The caller sets the deadlines.
pub struct PodNetwork(File);

impl PodNetwork {
    pub(crate) fn of_process(pid: u64) -> io::Result<Self> {
        File::open(format!("/proc/{pid}/ns/net")).map(Self)
    }

    pub async fn connect(&self, address: SocketAddr) -> io::Result<()> {
        let socket = self.inside(|| match address {
            SocketAddr::V4(_) => TcpSocket::new_v4(),
            SocketAddr::V6(_) => TcpSocket::new_v6(),
        })?;
        socket.connect(address).await.map(drop)
    }

    /// Any answer will do.
    pub async fn ask_name_server(&self, server: IpAddr) -> io::Result<()> {
        let any: IpAddr = match server {
            IpAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
            IpAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
        };
        let socket = self.inside(|| net::UdpSocket::bind((any, 0)))?;
        socket.set_nonblocking(true)?;
        let socket = UdpSocket::from_std(socket)?;
        socket.connect((server, DNS_PORT)).await?;
        socket.send(DNS_QUERY).await?;
        socket.recv(&mut [0; 512]).await.map(drop)
    }

    /// A socket stays in the namespace where it was made, so only a short-lived thread has to enter that.
    fn inside<T: Send>(&self, open: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
        let enter_and_open = || {
            move_into_link_name_space(self.0.as_fd(), Some(LinkNameSpaceType::Network))?;
            open()
        };
        thread::scope(|scope| {
            let thread = thread::Builder::new().spawn_scoped(scope, enter_and_open)?;
            (thread.join()).unwrap_or_else(|_| Err(io::Error::other("its thread failed")))
        })
    }
}
