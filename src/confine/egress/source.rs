//! Where the filtering proxy's connections come from: a listener of our own, a listener inside a
//! sandbox's network namespace, or a sandbox's init process, which accepts each one and hands it
//! over.

use std::io;
use std::net::{TcpListener, TcpStream};

pub trait ConnectionSource: Send + Sync {
    /// Waits for a connection. `None` if no more will come.
    fn next(&self) -> io::Result<Option<TcpStream>>;
    /// Makes a waiting [`ConnectionSource::next`] return.
    fn close(&self);
}

impl ConnectionSource for TcpListener {
    fn next(&self) -> io::Result<Option<TcpStream>> {
        let (stream, _peer) = self.accept()?;
        Ok(Some(stream))
    }

    /// Connects to the listener, because no other way to end an `accept` works on all three
    /// systems.
    fn close(&self) {
        let _ = self.local_addr().and_then(TcpStream::connect);
    }
}

#[cfg(unix)]
pub use handover::hand_over;
#[cfg(target_os = "linux")]
pub use namespace::NamespaceListener;

#[cfg(target_os = "linux")]
mod namespace {
    use std::io;
    use std::net::{TcpListener, TcpStream};
    use std::os::unix::net::UnixStream;

    use super::ConnectionSource;
    use crate::sys::{fd_passing, sockets};

    /// A listener that was created in a sandbox's network namespace and passed to us.
    pub struct NamespaceListener(TcpListener);

    impl NamespaceListener {
        pub fn receive(init_process: &UnixStream) -> io::Result<NamespaceListener> {
            let listener =
                fd_passing::receive(init_process)?.ok_or(io::ErrorKind::UnexpectedEof)?;
            Ok(NamespaceListener(listener.into()))
        }
    }

    impl ConnectionSource for NamespaceListener {
        fn next(&self) -> io::Result<Option<TcpStream>> {
            self.0.next()
        }

        /// Connecting to its address would reach some other program, in our own namespace.
        fn close(&self) {
            let _ = sockets::stop_listening(&self.0);
        }
    }
}

#[cfg(unix)]
mod handover {
    use std::io::{self, Read, Write};
    use std::net::{Shutdown, TcpStream};
    use std::os::fd::AsFd;
    use std::os::unix::net::UnixStream;

    use super::ConnectionSource;
    use crate::sys::fd_passing;

    /// Called in the init process. It keeps its copy of the connection until the agent confirms
    /// that it has one; see [`fd_passing::send`].
    pub fn hand_over(mut agent: &UnixStream, connection: TcpStream) -> io::Result<()> {
        fd_passing::send(agent, connection.as_fd())?;
        agent.read_exact(&mut [0])
    }

    impl ConnectionSource for UnixStream {
        fn next(&self) -> io::Result<Option<TcpStream>> {
            let received = fd_passing::receive(self);
            // Confirm even if we had no descriptor for it, or the init process would wait for ever.
            let _ = (&*self).write_all(&[0]);
            Ok(received?.map(TcpStream::from))
        }

        fn close(&self) {
            let _ = self.shutdown(Shutdown::Both);
        }
    }
}
