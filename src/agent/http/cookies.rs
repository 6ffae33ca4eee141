//! The cookies of one trial.

use cookie_store::{CookieStore, RawCookie};
use reqwest::Url;
use reqwest::header::{COOKIE, HeaderMap, HeaderValue, SET_COOKIE};

#[derive(Default)]
pub(super) struct Jar(CookieStore);

impl Jar {
    /// Keeps what a reply sets, and gives the values, which are secrets.
    pub(super) fn keep(&mut self, url: &Url, headers: &HeaderMap) -> Vec<String> {
        let mut values = Vec::new();
        for header in headers.get_all(SET_COOKIE) {
            if let Ok(cookie) = RawCookie::parse(String::from_utf8_lossy(header.as_bytes())) {
                values.push(cookie.value_trimmed().to_owned());
                // One that has expired, or is for another host, is turned down as a browser would.
                let _ = self.0.insert_raw(&cookie, url);
            }
        }
        values
    }

    /// Adds its cookies to those of the config, in place of any with the same name.
    pub(super) fn add_to(&self, url: &Url, headers: &mut HeaderMap) {
        let kept: Vec<_> = self.0.get_request_values(url).collect();
        if kept.is_empty() {
            return;
        }
        let configured = headers.get(COOKIE).map_or(&[][..], HeaderValue::as_bytes);
        let mut pairs: Vec<_> = RawCookie::split_parse(String::from_utf8_lossy(configured))
            .flatten()
            .filter(|cookie| kept.iter().all(|(name, _)| *name != cookie.name()))
            .map(|cookie| cookie.to_string())
            .collect();
        pairs.extend(kept.iter().map(|(name, value)| format!("{name}={value}")));
        if let Ok(value) = HeaderValue::try_from(pairs.join("; ")) {
            headers.insert(COOKIE, value);
        }
    }
}
