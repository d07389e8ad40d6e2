//! What a running gateway takes from a new config, and what it keeps from the old.

use super::Config;

impl Config {
    /// Puts back the running values of settings that are read only at the start, and names those that differed.
    pub fn keep_startup_settings(&mut self, running: &Self) -> Result<Vec<&'static str>, String> {
        // A file that is cut short may well be valid.
        if running.auth.is_some() && self.auth.is_none() {
            return Err("the file has lost its [auth] table, which would let everyone use everything; \
                        leave an empty [auth] table to let nobody in, or restart to let everyone in"
                .to_owned());
        }
        let mut kept = Vec::new();
        macro_rules! keep {
            ($($section:ident $(.$key:ident)?),*) => {$(
                if self.$section$(.$key)? != running.$section$(.$key)? {
                    self.$section$(.$key)?.clone_from(&running.$section$(.$key)?);
                    kept.push(concat!(stringify!($section) $(, ".", stringify!($key))?));
                }
            )*};
        }
        keep!(server.listen, server.public_url, server.allowed_hosts, server.allowed_origins, server.tls);
        keep!(server.state_dir, server.max_message_size, server.max_connections, server.read_timeout);
        keep!(server.threads, admin.listen, log.level, log.format, traces);
        match (&self.audit, &running.audit) {
            (Some(new), Some(old)) => {
                let settings = [
                    ("audit.file", new.file != old.file),
                    ("audit.arguments", new.arguments != old.arguments),
                    ("audit.required", new.required != old.required),
                ];
                kept.extend(settings.into_iter().filter_map(|(name, differs)| differs.then_some(name)));
                self.audit.clone_from(&running.audit);
            }
            _ => {
                keep!(audit);
            }
        }
        match (&mut self.cluster, &running.cluster) {
            (None, None) => {}
            (Some(new), Some(old)) if new.differs_only_in_secrets(old) => {}
            (new, old) => {
                new.clone_from(old);
                kept.push("cluster");
            }
        }
        Ok(kept)
    }
}
