//! Signs in to PostgreSQL, by answering its authentication messages. The socket is left to
//! `connection`.

use super::target::{ChannelBinding, Target};
use bytes::BytesMut;
use fallible_iterator::FallibleIterator;
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{
    self, SCRAM_SHA_256, SCRAM_SHA_256_PLUS, ScramSha256,
};
use postgres_protocol::message::backend::{AuthenticationSaslBody, Message};
use postgres_protocol::message::frontend;
use std::io;

/// Who else could read the connection.
pub enum Privacy {
    None,
    SameMachine,
    /// With the hash of the server's certificate, if a sign-in can be bound to it.
    Tls(Option<Vec<u8>>),
}

pub struct SignIn<'a> {
    target: &'a Target,
    privacy: Privacy,
    /// While an exchange is under way.
    scram: Option<ScramSha256>,
    is_bound: bool,
}

impl<'a> SignIn<'a> {
    pub fn new(target: &'a Target, privacy: Privacy) -> SignIn<'a> {
        SignIn {
            target,
            privacy,
            scram: None,
            is_bound: false,
        }
    }

    /// Writes the reply to a message, if it needs one, and says whether we are in.
    pub fn answer(&mut self, message: Message, reply: &mut BytesMut) -> io::Result<bool> {
        match (message, &mut self.scram) {
            (Message::AuthenticationSasl(offer), None) => self.begin_scram(&offer, reply)?,
            (Message::AuthenticationSaslContinue(body), Some(scram)) => {
                scram.update(body.data())?;
                frontend::sasl_response(scram.message(), reply)?;
            }
            (Message::AuthenticationSaslFinal(body), Some(scram)) => {
                scram.finish(body.data())?;
                self.scram = None;
            }
            // Once SCRAM has begun, the server must prove that it knows the password too.
            (Message::AuthenticationOk, None) => {
                self.check_binding()?;
                return Ok(true);
            }
            (Message::AuthenticationMd5Password(body), None) => {
                self.check_binding()?;
                let hash = md5_hash(self.target.user.as_bytes(), self.password()?, body.salt());
                frontend::password_message(hash.as_bytes(), reply)?;
            }
            (Message::AuthenticationCleartextPassword, None)
                if !matches!(self.privacy, Privacy::None) =>
            {
                self.check_binding()?;
                frontend::password_message(self.password()?, reply)?;
            }
            _ => {
                return Err(io::Error::other(
                    "it asks for a way of signing in that is not supported; use scram-sha-256",
                ));
            }
        }
        Ok(false)
    }

    fn begin_scram(
        &mut self,
        offer: &AuthenticationSaslBody,
        reply: &mut BytesMut,
    ) -> io::Result<()> {
        let is_offered = offer
            .mechanisms()
            .any(|name| Ok(name == SCRAM_SHA_256_PLUS))?;
        let binding = match &self.privacy {
            _ if self.target.channel_binding == ChannelBinding::Disable => {
                sasl::ChannelBinding::unsupported()
            }
            Privacy::Tls(Some(hash)) if is_offered => {
                self.is_bound = true;
                sasl::ChannelBinding::tls_server_end_point(hash.clone())
            }
            // This tells a server whose offer was removed on the way.
            Privacy::Tls(Some(_)) => sasl::ChannelBinding::unrequested(),
            _ => sasl::ChannelBinding::unsupported(),
        };
        self.check_binding()?;
        let mechanism = if self.is_bound {
            SCRAM_SHA_256_PLUS
        } else {
            SCRAM_SHA_256
        };
        let scram = ScramSha256::new(self.password()?, binding);
        frontend::sasl_initial_response(mechanism, self.scram.insert(scram).message(), reply)
    }

    /// Comes before anything about the password is sent.
    fn check_binding(&self) -> io::Result<()> {
        if self.target.channel_binding == ChannelBinding::Require && !self.is_bound {
            return Err(io::Error::other(
                "channel_binding=require needs TLS and a sign-in by scram-sha-256, and it offers none",
            ));
        }
        Ok(())
    }

    fn password(&self) -> io::Result<&'a [u8]> {
        let password = self.target.password.as_deref().map(str::as_bytes);
        password.ok_or_else(|| {
            io::Error::other("it wants a password; put one in the URL or in PGPASSWORD")
        })
    }
}
