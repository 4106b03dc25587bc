//! Attributes' values and callbacks, which may come from different languages (MPI 5.0, section 19.3.7).

use std::mem::transmute;
use std::sync::Arc;

use super::callbacks::{by_reference, call_fortran};
use super::{Address, Language};
use crate::abi::{self, CHandle};
use crate::error::{Error, Result};
use crate::handles::Handle;

#[derive(Clone)]
pub enum Attribute {
    /// Fortran sees the address as an integer.
    FromC(usize),
    /// C sees the integer's address, which on a little-endian machine serves for either width.
    FromFortran(Arc<i64>),
}

impl Attribute {
    pub fn new(language: Language, value: usize) -> Self {
        match language {
            Language::C => Self::FromC(value),
            Language::Fortran => Self::FromFortran(Arc::new(value as i64)),
            Language::OldFortran => Self::FromFortran(Arc::new((value as i32).into())),
        }
    }

    pub fn seen_from(&self, language: Language) -> usize {
        match self {
            Self::FromC(value) => *value,
            Self::FromFortran(integer) if language == Language::C => Arc::as_ptr(integer) as usize,
            Self::FromFortran(integer) => **integer as usize,
        }
    }
}

/// What a keyval does when its attribute's object is duplicated or freed. No lock is held while either runs.
pub struct AttributeFunctions {
    language: Language,
    copy: usize,
    delete: usize,
    state: usize,
}

impl AttributeFunctions {
    pub fn new(language: Language, copy: Address, delete: Address, state: Address) -> Self {
        Self { language, copy: copy.value(), delete: delete.value(), state: state.value() }
    }

    /// The object, the keyval, the state and the value.
    fn arguments(&self, object: Handle, keyval: Handle, value: &Attribute) -> [usize; 4] {
        [self.language.handle(object) as usize, keyval.0 as usize, self.state, value.seen_from(self.language)]
    }

    /// The attribute's value in the duplicate, if it is to have one.
    pub fn copy(&self, object: Handle, keyval: Handle, original: &Attribute) -> Result<Option<Attribute>> {
        type InC = unsafe extern "C" fn(CHandle, i32, usize, usize, *mut usize, *mut i32) -> i32;
        let (mut arguments, mut copy, mut flag) = (self.arguments(object, keyval, original), 0, 0);
        let [object, keyval, state, value] = arguments;
        // SAFETY: the function table gives the function this type.
        let code = unsafe {
            match (self.copy, self.language) {
                (0, _) => return Ok(None),
                (abi::COMM_DUP_FN, _) => return Ok(Some(original.clone())),
                (function, Language::C) => transmute::<usize, InC>(function)(
                    object as CHandle,
                    keyval as i32,
                    state,
                    value,
                    &mut copy,
                    &mut flag,
                ),
                (function, _) => {
                    let results = [by_reference(&mut copy), by_reference(&mut flag)];
                    call_fortran(function, &[&arguments.each_mut().map(by_reference)[..], &results].concat())
                }
            }
        };
        Error::from_callback(code, "attribute copy")?;
        // A plain copy must look the same from every language, and keep alive what it points at.
        Ok((flag != 0).then(|| if copy == value { original.clone() } else { Attribute::new(self.language, copy) }))
    }

    pub fn delete(&self, object: Handle, keyval: Handle, value: &Attribute) -> Result<()> {
        type InC = unsafe extern "C" fn(CHandle, i32, usize, usize) -> i32;
        let [object, keyval, state, value] = self.arguments(object, keyval, value);
        // SAFETY: the function table gives the function this type.
        let code = unsafe {
            match (self.delete, self.language) {
                (0, _) => 0,
                (function, Language::C) => {
                    transmute::<usize, InC>(function)(object as CHandle, keyval as i32, value, state)
                }
                (function, _) => call_fortran(function, &[object, keyval, value, state].each_mut().map(by_reference)),
            }
        };
        Error::from_callback(code, "attribute delete")
    }
}
