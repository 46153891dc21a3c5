//! What a crawl knows of each origin that has given it a page: its last good page, the pages that have
//! failed since, and how long it has been waited for. Pure. Asking whether a site is up is left to
//! `outage`.

use std::collections::HashMap;
use std::time::Duration;
use url::{Origin, Url};

/// So many failed pages in a row are reason to ask for a page that worked before.
pub const FAILURES_IN_A_ROW: usize = 3;
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// `P` is a failed page that has no item yet, because it may be tried again.
pub struct SiteHealth<P> {
    /// How long each site may be waited for, in all its outages together.
    pub patience: Duration,
    sites: HashMap<Origin, Site<P>>,
}

struct Site<P> {
    last_good: Url,
    failed: Vec<P>,
    waited: Duration,
}

impl<P> SiteHealth<P> {
    pub fn new(patience: Duration) -> SiteHealth<P> {
        SiteHealth {
            patience,
            sites: HashMap::new(),
        }
    }

    pub fn record_good(&mut self, url: &Url) {
        let site = self.sites.entry(url.origin()).or_insert_with(|| Site {
            last_good: url.clone(),
            failed: Vec::new(),
            waited: Duration::ZERO,
        });
        site.last_good.clone_from(url);
    }

    /// A crawl that has had any page has logged in before, so the login's own site has answered too.
    pub fn vouch_for_login(&mut self, url: &Url) {
        if !self.sites.is_empty() && !self.sites.contains_key(&url.origin()) {
            self.record_good(url);
        }
    }

    /// The page that shows whether `url`'s site is up. `None` if that site is not waited for, because
    /// it never gave a page or has used up its time.
    pub fn last_good(&self, url: &Url) -> Option<&Url> {
        let site = self.sites.get(&url.origin())?;
        (site.waited < self.patience).then_some(&site.last_good)
    }

    /// Keeps a failed page of a site that has a `last_good`, and returns how many have failed in a row.
    pub fn hold(&mut self, url: &Url, page: P) -> usize {
        let Some(site) = self.sites.get_mut(&url.origin()) else {
            return 0;
        };
        site.failed.push(page);
        site.failed.len()
    }

    /// The failed pages of `url`'s site, oldest first.
    pub fn take_failed(&mut self, url: &Url) -> Vec<P> {
        match self.sites.get_mut(&url.origin()) {
            Some(site) => std::mem::take(&mut site.failed),
            None => Vec::new(),
        }
    }

    pub fn take_all_failed(&mut self) -> Vec<P> {
        let sites = self.sites.values_mut();
        sites.flat_map(|site| site.failed.drain(..)).collect()
    }

    /// How long to leave a site alone that is still out, or `None` if it is given up. The last try at it
    /// took `spent`, there have been so many `pauses` in this outage, and the site has `asked` for this.
    pub fn next_pause(
        &mut self,
        url: &Url,
        spent: Duration,
        pauses: u32,
        asked: Duration,
    ) -> Option<Duration> {
        let site = self.sites.get_mut(&url.origin())?;
        site.waited += spent;
        let left = self.patience.saturating_sub(site.waited);
        if left.is_zero() || asked > left {
            return None;
        }
        let doubled = FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(pauses));
        let pause = doubled.min(LONGEST_PAUSE).max(asked).min(left);
        site.waited += pause;
        Some(pause)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_site_that_gave_a_page_is_waited_for_and_only_so_long_in_all() {
        let seconds = Duration::from_secs;
        let mut health = SiteHealth::<()>::new(seconds(100));
        let url: Url = "http://a.example/1".parse().unwrap();
        assert_eq!(health.next_pause(&url, seconds(0), 0, seconds(0)), None);
        health.record_good(&url);
        assert_eq!(
            health.last_good(&"http://a.example:81/".parse().unwrap()),
            None
        );

        assert_eq!(health.next_pause(&url, seconds(0), 0, seconds(101)), None);
        assert_eq!(
            health.next_pause(&url, seconds(0), 0, seconds(10)),
            Some(seconds(10))
        );
        let pauses = (0..).map_while(|n| health.next_pause(&url, seconds(1), n, seconds(0)));
        let pauses: Vec<_> = pauses.map(|pause| pause.as_secs()).collect();
        assert_eq!(pauses, [1, 2, 4, 8, 16, 30, 22]);
        assert_eq!(health.last_good(&url), None);
    }
}
