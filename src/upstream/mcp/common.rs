//! Lets the sessions of one upstream share the values that they have in common, such as what the server says of itself.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

/// It knows only the last value, and keeps none alive.
pub struct Common<T>(Mutex<Weak<T>>);

impl<T> Default for Common<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: PartialEq> Common<T> {
    pub fn share(&self, value: T) -> Arc<T> {
        let mut last = self.0.lock();
        let shared = last.upgrade().filter(|last| **last == value).unwrap_or_else(|| Arc::new(value));
        *last = Arc::downgrade(&shared);
        shared
    }
}
