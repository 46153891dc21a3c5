//! Works out which store an administrator's command means, and refuses when that is in doubt.
//! Acting on the wrong store would look like success: a token that was "revoked" would go on
//! working.

use crate::cli::{Args, Device, Exit, Flag, Result};
use crate::fleet::hub::store::{self, Location, Purpose, Registry};
use crate::home::{Home, files};
use std::io;
use std::path::PathBuf;

pub const DATABASE: Flag = Flag {
    name: "database-url",
    value: "URL",
    help: "Use this PostgreSQL database (or set SI_AGENT_DATABASE_URL)",
};

/// The database that was given, or else the home's folder.
pub fn named(device: &Device, args: &Args) -> Result<Location> {
    match database_url(args) {
        Some(url) => Location::database(&url, &device.settings.trust)
            .map_err(|why| Exit::Usage(why.to_string())),
        None => Ok(Location::Folder(device.home.clone())),
    }
}

/// Whether the machine only belongs to a hub elsewhere, and no database was given.
pub fn hub_is_elsewhere(home: &Home, args: &Args) -> bool {
    database_url(args).is_none() && home.is_enrolled() && !has_own_folder(home)
}

/// Opens the store to change it, and so migrates an older one.
pub fn open(args: &Args) -> Result<Box<dyn Registry>> {
    open_for(args, Purpose::Write)
}

/// Opens the store, and leaves an older one as it is.
pub fn open_to_read(args: &Args) -> Result<Box<dyn Registry>> {
    open_for(args, Purpose::Read)
}

/// Opens the store that [`named`] gives, but refuses a folder that is not the hub's.
fn open_for(args: &Args, purpose: Purpose) -> Result<Box<dyn Registry>> {
    let device = Device::open()?;
    let location = named(&device, args)?;
    let home = &device.home;
    if matches!(location, Location::Folder(_))
        && let Some(place) = files::read(&marker(home))?
    {
        return Err(Exit::Failed(format!(
            "this home's hub last ran on a database ({}); give --database-url or set \
             SI_AGENT_DATABASE_URL. Nothing was changed",
            String::from_utf8_lossy(&place)
        )));
    }
    if hub_is_elsewhere(home, args) {
        return Err(Exit::Failed(
            "this machine is enrolled with a hub and has none of its own; run this in the hub's \
             home, or give the hub's --database-url. Nothing was changed"
                .into(),
        ));
    }
    Ok(location.registry(purpose)?)
}

/// Notes which store this home's hub uses from now on.
pub fn remember(home: &Home, location: &Location) -> io::Result<()> {
    if matches!(location, Location::Folder(_)) {
        return files::remove(&marker(home));
    }
    files::write(&marker(home), location.to_string().as_bytes())
}

fn has_own_folder(home: &Home) -> bool {
    store::has_served(home) && !marker(home).exists()
}

/// This file exists if the home's hub last ran on a database. It names the database, without its
/// password.
fn marker(home: &Home) -> PathBuf {
    home.path().join("hub-database")
}

fn database_url(args: &Args) -> Option<String> {
    let variable = std::env::var("SI_AGENT_DATABASE_URL").ok();
    args.text(DATABASE.name)
        .or(variable.filter(|url| !url.trim().is_empty()))
}
