//! How values are stored in a file (MPI 5.0, section 15.5).

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use tutti_datatype::{Buffer, Datatype, Predefined};
use tutti_engine::file::{Conversion, Direction, Payload};

use super::TypeObject;
use crate::boundary::{Items, RepresentationFunctions};
use crate::c;
use crate::error::{Error, Result, quoted};
use crate::handles::{Entry, Handle, Held};

pub struct Representation {
    pub name: Vec<u8>,
    form: Form,
}

enum Form {
    Native,
    External32,
    Registered(RepresentationFunctions),
}

static KNOWN: LazyLock<Mutex<Vec<Arc<Representation>>>> = LazyLock::new(|| {
    let forms = [("native", Form::Native), ("internal", Form::Native), ("external32", Form::External32)];
    Mutex::new(forms.map(|(name, form)| Arc::new(Representation { name: name.into(), form })).into())
});

impl Representation {
    /// Programs written for ROMIO may give the standard's names in capitals.
    pub fn named(name: &[u8]) -> Result<Arc<Self>> {
        let known = KNOWN.lock();
        let exact = known.iter().find(|known| known.name == name);
        exact.or(known[..3].iter().find(|known| known.name.eq_ignore_ascii_case(name))).cloned().ok_or_else(|| {
            let expected = "\"native\", \"internal\", \"external32\" or a name given to MPI_Register_datarep";
            Error::invalid(c::ERR_UNSUPPORTED_DATAREP, "datarep", quoted(name), expected)
        })
    }

    pub fn register(name: &[u8], functions: RepresentationFunctions) -> Result<()> {
        let mut known = KNOWN.lock();
        if known.iter().any(|known| known.name == name) {
            return Err(Error::invalid(c::ERR_DUP_DATAREP, "datarep", quoted(name), "a name that is not in use"));
        }
        known.push(Arc::new(Self { name: name.into(), form: Form::Registered(functions) }));
        Ok(())
    }

    /// The datatype as it lies in a file: made by the same calls, of values that have their sizes there.
    pub fn stored(&self, datatype: &Entry<TypeObject>) -> Result<Arc<Datatype>> {
        self.stored_once(datatype, &mut HashMap::new())
    }

    fn stored_once(
        &self,
        datatype: &Entry<TypeObject>,
        made: &mut HashMap<u64, Arc<Datatype>>,
    ) -> Result<Arc<Datatype>> {
        let (native, handle @ Handle(key)) = (&datatype.datatype, datatype.handle());
        let value = |bytes| Datatype::contiguous(bytes, Datatype::predefined(Predefined::Byte));
        let stored = match (&self.form, &datatype.recipe.datatypes[..]) {
            (Form::Native, _) => return Ok(native.clone()),
            _ if let Some(stored) = made.get(&key) => return Ok(stored.clone()),
            (_, []) if native.size() == 0 => native.clone(),
            (Form::External32, []) => value(native.external_size())?,
            (Form::Registered(functions), []) => value(functions.extent(handle)?)?,
            (_, parts) => {
                let parts = parts.iter().map(|part| self.stored_once(part, made)).collect::<Result<Vec<_>>>()?;
                datatype.recipe.build(&parts)?
            }
        };
        made.insert(key, stored.clone());
        Ok(stored)
    }

    pub fn payload(self: &Arc<Self>, items: Items, direction: Direction) -> Result<Payload> {
        let buffer = items.buffer()?;
        let converts = match &self.form {
            Form::Native => false,
            Form::External32 => true,
            Form::Registered(functions) => functions.converts(direction),
        };
        if !converts || buffer.is_empty() {
            return Ok(Payload::Native(buffer));
        }
        let (datatype, count) = (items.typed.object()?.hold(), items.count()?);
        let stored_size = self.stored(&datatype)?.size();
        count.checked_mul(stored_size).ok_or(tutti_datatype::Error::TooLarge)?;
        let base = if let Form::Registered(_) = self.form { items.typed.address()? } else { 0 };
        let representation = self.clone();
        Ok(Payload::Converted(Box::new(Converted { representation, base, buffer, datatype, count, stored_size })))
    }
}

/// Items are converted about this many bytes at a time.
const BATCH: usize = 1 << 20;

struct Converted {
    representation: Arc<Representation>,
    base: usize,
    buffer: Buffer,
    datatype: Held<TypeObject>,
    count: usize,
    /// The bytes of one item in the file.
    stored_size: usize,
}

impl Conversion for Converted {
    fn file_bytes(&self) -> usize {
        self.count * self.stored_size
    }

    fn convert(&self, stored: &Buffer, direction: Direction) -> std::result::Result<usize, String> {
        let (datatype, count) = (&self.datatype.datatype, stored.len() / self.stored_size);
        let (size, batch) = (datatype.size(), BATCH.div_ceil(self.stored_size));
        for first in (0..count).step_by(batch) {
            let count = batch.min(count - first);
            let items = self.buffer.slice(first * size, count * size);
            let stored = stored.slice(first * self.stored_size, count * self.stored_size);
            let converted = match (&self.representation.form, direction) {
                (Form::Registered(functions), _) => {
                    let [position, values] =
                        [first, count].map(|items| datatype.elements_in(items * size).unwrap_or(0));
                    functions.convert(direction, self.base, self.datatype.handle(), values, &stored, position)
                }
                (_, Direction::Read) => datatype.read_external(&stored.to_vec(), &items).map_err(Error::from),
                (_, Direction::Write) => {
                    datatype.to_external(&items).map(|bytes| stored.write_bytes(0, &bytes)).map_err(Error::from)
                }
            };
            converted.map_err(|error| error.0.text)?;
        }
        Ok(count * size)
    }
}
