//! Creates, changes and revokes accounts and invites, each with its audit entry. These work whether
//! or not a hub is serving.

use super::account::{Account, AccountKind, Grant, Invite, Role};
use super::audit::Actor;
use super::error::{Error, Result, retry_on_conflict};
use super::store::{Change, Document, Registry, Table};
use super::{maintenance, requests};
use crate::base::clock;
use serde::de::IgnoredAny;
use std::time::Duration;

/// Creates an account, and gives its token.
pub fn create(registry: &dyn Registry, actor: &Actor, name: &str, role: Role) -> Result<String> {
    let (account, secret) = Account::new(name, role, actor.now)?;
    let action = match account.kind() {
        AccountKind::User => "token.create",
        AccountKind::Device => "device.add",
    };
    retry_on_conflict(|| {
        let mut change = Change::logged(actor.did(action, name).with(&account.role));
        add(registry, &account, &mut change)?;
        Ok(registry.commit(&change)?)
    })?;
    Ok(secret)
}

fn add(registry: &dyn Registry, account: &Account, change: &mut Change) -> Result<()> {
    let place = registry.get::<Account>(Table::Accounts, &account.key())?;
    if place.value.is_some() {
        return Err(Error::NameTaken {
            kind: account.kind(),
            name: account.name.clone(),
        });
    }
    change.put(&place, account);
    Ok(())
}

pub fn authenticate(registry: &dyn Registry, secret: &str, now: u64) -> Result<Option<Account>> {
    let Some(key) = Account::key_in(secret) else {
        return Ok(None);
    };
    let account = registry.get::<Account>(Table::Accounts, key)?.value;
    Ok(account.filter(|account| account.accepts(secret, now)))
}

/// Finds an account, and gives its stored document too, on which a change must be based.
pub fn find(
    registry: &dyn Registry,
    kind: AccountKind,
    name: &str,
) -> Result<(Account, Document<Account>)> {
    let found = registry.get::<Account>(Table::Accounts, &kind.key(name))?;
    let account = found.value.clone().ok_or_else(|| Error::NoAccount {
        kind,
        name: name.into(),
    })?;
    Ok((account, found))
}

/// Lists the accounts of one kind, in the order of their names.
pub fn list(registry: &dyn Registry, kind: AccountKind) -> Result<Vec<Account>> {
    let mut accounts: Vec<Account> = registry.list(Table::Accounts)?;
    accounts.retain(|account| account.kind() == kind);
    accounts.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(accounts)
}

/// Gives the account a new token, and returns it. The old one works for `overlap`.
pub fn rotate(
    registry: &dyn Registry,
    actor: &Actor,
    kind: AccountKind,
    name: &str,
    overlap: Duration,
) -> Result<String> {
    let action = format!("{}.rotate", kind.noun());
    let detail = format!("the old token works for {} s", overlap.as_secs());
    retry_on_conflict(|| {
        let (mut account, found) = find(registry, kind, name)?;
        let secret = account.rotate(overlap, actor.now)?;
        let mut change = Change::logged(actor.did(&action, name).with(&detail));
        change.put(&found, &account);
        registry.commit(&change)?;
        Ok(secret)
    })
}

pub fn revoke_user(registry: &dyn Registry, actor: &Actor, name: &str) -> Result<()> {
    retry_on_conflict(|| {
        let (_, found) = find(registry, AccountKind::User, name)?;
        let mut change = Change::logged(actor.did("token.revoke", name));
        change.delete(&found);
        Ok(registry.commit(&change)?)
    })
}

/// Revokes a device by its name, or withdraws an invite by its id.
pub fn revoke_device(registry: &dyn Registry, actor: &Actor, name: &str) -> Result<()> {
    retry_on_conflict(|| {
        let mut change = Change::logged(actor.did("device.revoke", name));
        match find(registry, AccountKind::Device, name) {
            Ok((device, found)) => {
                // The account goes last: should a crash come between, the command can be run again.
                requests::drop_all_of(registry, name, &mut change)?;
                maintenance::note_revocation(registry, actor, &device, &mut change)?;
                change.delete(&registry.get::<IgnoredAny>(Table::Sightings, &device.key())?);
                change.delete(&found);
            }
            Err(error @ Error::NoAccount { .. }) => {
                change.delete(&find_invite(registry, name)?.ok_or(error)?);
            }
            Err(error) => return Err(error),
        }
        Ok(registry.commit(&change)?)
    })
}

fn find_invite(registry: &dyn Registry, id: &str) -> Result<Option<Document<Invite>>> {
    let id = id.to_ascii_lowercase();
    if !crate::base::crypto::is_hex(&id) {
        return Ok(None);
    }
    let found = registry.get::<Invite>(Table::Invites, &id)?;
    Ok(found.value.is_some().then_some(found))
}

/// If `edit` writes the allowlist, each of its entries is the administrator's from now on.
pub fn set_grant(
    registry: &dyn Registry,
    actor: &Actor,
    name: &str,
    edit: impl Fn(&mut Grant),
    writes_allowlist: bool,
) -> Result<()> {
    change_device(registry, name, |device| {
        if writes_allowlist {
            device.approved_entries = Some(Vec::new());
        }
        let grant = device.grant_mut()?;
        edit(grant);
        Some(Change::logged(actor.did("device.set", name).with(grant)))
    })
}

pub fn set_paused(registry: &dyn Registry, actor: &Actor, name: &str, paused: bool) -> Result<()> {
    let action = if paused {
        "device.pause"
    } else {
        "device.resume"
    };
    change_device(registry, name, |device| {
        device.grant_mut()?.paused = paused;
        Some(Change::logged(actor.did(action, name)))
    })
}

/// `edit` gives `None` for an account that is no device's.
fn change_device(
    registry: &dyn Registry,
    name: &str,
    edit: impl Fn(&mut Account) -> Option<Change>,
) -> Result<()> {
    retry_on_conflict(|| {
        let (mut device, found) = find(registry, AccountKind::Device, name)?;
        let mut change = edit(&mut device).ok_or_else(|| Error::NoAccount {
            kind: AccountKind::Device,
            name: name.into(),
        })?;
        change.put(&found, &device);
        Ok(registry.commit(&change)?)
    })
}

/// Creates an invite, deletes those that are spent, and gives the join token.
pub fn invite(
    registry: &dyn Registry,
    actor: &Actor,
    grant: Grant,
    uses: u32,
    lasts: Duration,
) -> Result<String> {
    let expires_at = actor.now + lasts.as_millis() as u64;
    let (invite, secret) = Invite::new(grant, uses, expires_at)?;
    let until = clock::iso(expires_at);
    let detail = format!("uses {uses}; until {until}; {}", invite.grant);
    retry_on_conflict(|| {
        let mut change = Change::logged(actor.did("device.invite", &invite.id).with(&detail));
        change.put(&registry.get(Table::Invites, &invite.id)?, &invite);
        for found in registry.find_all::<Invite>(Table::Invites)? {
            if found
                .value
                .as_ref()
                .is_some_and(|old| !old.is_usable(actor.now))
            {
                change.delete(&found);
            }
        }
        Ok(registry.commit(&change)?)
    })?;
    Ok(secret)
}

/// The invites that can still be used, the first to expire first.
pub fn invites(registry: &dyn Registry, now: u64) -> Result<Vec<Invite>> {
    let mut invites: Vec<Invite> = registry.list(Table::Invites)?;
    invites.retain(|invite| invite.is_usable(now));
    invites.sort_by_key(|invite| invite.expires_at);
    Ok(invites)
}

pub fn usable_invite(
    registry: &dyn Registry,
    secret: &str,
    now: u64,
) -> Result<(Invite, Document<Invite>)> {
    let id = Invite::id_in(secret).ok_or(Error::InviteUnusable)?;
    let found = registry.get::<Invite>(Table::Invites, id)?;
    let invite = found.value.clone().filter(|it| it.accepts(secret, now));
    Ok((invite.ok_or(Error::InviteUnusable)?, found))
}

/// Trades a join token for a device that is named as `actor` is, and gives its token.
pub fn join(registry: &dyn Registry, actor: &Actor, secret: &str) -> Result<String> {
    retry_on_conflict(|| {
        let (mut invite, found) = usable_invite(registry, secret, actor.now)?;
        let role = Role::Device(invite.grant.clone());
        let (device, token) = Account::new(&actor.name, role, actor.now)?;
        let entry = actor.did("device.join", &actor.name);
        let mut change = Change::logged(entry.with(format!("invite {}", invite.id)));
        invite.uses_left -= 1;
        change.put(&found, &invite);
        add(registry, &device, &mut change)?;
        registry.commit(&change)?;
        Ok(token)
    })
}
