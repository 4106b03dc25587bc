//! What communicators, datatypes and windows have: a name, and cached attributes (MPI 5.0, section 7.7).

use parking_lot::Mutex;

use crate::boundary::{Attribute, AttributeFunctions};
use crate::c;
use crate::error::Result;
use crate::handles::{Entry, Handle, Held, Object, object_kind};

pub struct Keyval {
    pub functions: AttributeFunctions,
    /// The noun of the kind of object that it is for.
    pub made_for: &'static str,
}

impl Object for Keyval {
    object_kind!(Keyval, "a keyval", ERR_KEYVAL, (Handle(c::KEYVAL_INVALID as u32 as u64), "MPI_KEYVAL_INVALID"));
}

pub trait Labelled: Object {
    fn labels(&self) -> &Labels;
}

#[derive(Default)]
pub struct Labels {
    name: Mutex<Vec<u8>>,
    /// In the order in which they were set. The lock is never held during a callback.
    attributes: Mutex<Vec<(Held<Keyval>, Attribute)>>,
}

impl Labels {
    pub fn named(name: &str) -> Self {
        Self { name: Mutex::new(name.into()), attributes: Mutex::default() }
    }

    pub fn name(&self) -> Vec<u8> {
        self.name.lock().clone()
    }

    pub fn set_name(&self, name: &[u8]) {
        *self.name.lock() = name.into();
    }

    pub fn get(&self, keyval: &Entry<Keyval>) -> Option<Attribute> {
        self.attributes
            .lock()
            .iter()
            .find(|(key, _)| key.handle() == keyval.handle())
            .map(|attribute| attribute.1.clone())
    }

    /// `object` is the handle of what has these labels, here and below.
    pub fn set(&self, object: Handle, keyval: &Entry<Keyval>, value: Attribute) -> Result<()> {
        let keyval = keyval.hold();
        self.delete(object, &keyval)?;
        self.attributes.lock().push((keyval, value));
        Ok(())
    }

    /// If the callback fails, the attribute stays.
    pub fn delete(&self, object: Handle, keyval: &Held<Keyval>) -> Result<()> {
        if let Some(value) = self.get(keyval) {
            keyval.functions.delete(object, keyval.handle(), &value)?;
            self.attributes.lock().retain(|(key, _)| key.handle() != keyval.handle());
        }
        Ok(())
    }

    /// Deletes the newest first, as the standard asks of `MPI_COMM_SELF`.
    pub fn delete_all(&self, object: Handle) -> Result<()> {
        let newest = || self.attributes.lock().last().map(|(keyval, _)| keyval.clone());
        while let Some(keyval) = newest() {
            self.delete(object, &keyval)?;
        }
        Ok(())
    }

    /// The labels of a duplicate: no name, and the attributes that their callbacks pass on.
    pub fn duplicate(&self, object: Handle) -> Result<Self> {
        let (originals, mut copies) = (self.attributes.lock().clone(), Vec::new());
        for (keyval, value) in originals {
            if let Some(copy) = keyval.functions.copy(object, keyval.handle(), &value)? {
                copies.push((keyval, copy));
            }
        }
        Ok(Self { name: Mutex::default(), attributes: Mutex::new(copies) })
    }
}
