//! The program's functions. None is called with a lock held, since any may call MPI.
//!
//! Each is made from an argument that the function table declares with its type, which is what makes calling it sound.

use std::ffi::c_void;
use std::mem::transmute;

use tutti_datatype::{Buffer, Datatype};
use tutti_engine::Scratch;
use tutti_engine::file::Direction;

use super::pointers::null;
use super::{Address, Language};
use crate::abi::{CHandle, CStatus};
use crate::c;
use crate::error::{Error, Result};
use crate::handles::Handle;

impl Address {
    /// `F` is the type of function pointer that the table gives for this argument.
    fn optional_function<F: Copy>(self) -> Option<F> {
        const { assert!(size_of::<Option<F>>() == size_of::<*mut c_void>()) };
        // SAFETY: see the module's description.
        unsafe { std::mem::transmute_copy(&self.0.1) }
    }

    fn function<F: Copy>(self) -> Result<F> {
        self.optional_function().ok_or_else(|| null(self.0.0))
    }
}

pub struct ErrorFunction(unsafe extern "C" fn(*mut u64, *mut i32, ...), Language);

impl ErrorFunction {
    pub fn new(language: Language, function: Address) -> Result<Self> {
        Ok(Self(function.function()?, language))
    }

    /// Returns the code, which the function may have changed.
    pub fn call(&self, object: Handle, code: i64) -> i32 {
        let mut code = code as i32;
        // SAFETY: see the module's description.
        unsafe { (self.0)(&mut self.1.handle(object), &mut code) };
        code
    }
}

/// A reduction. The count is an `int` or an `MPI_Count`; on a little-endian machine one variable serves as both.
#[derive(Clone, Copy)]
pub struct ReduceFunction(unsafe extern "C" fn(*mut u8, *mut u8, *mut i64, *mut u64), Language);

const _: () = assert!(cfg!(target_endian = "little"));

impl ReduceFunction {
    pub fn new(language: Language, function: Address) -> Result<Self> {
        Ok(Self(function.function()?, language))
    }

    /// Sets `right` to `left op right`. Both are contiguous and hold packed items of `datatype`.
    pub fn apply(self, left: &Buffer, right: &Buffer, datatype: &Datatype, handle: Handle) {
        let size = datatype.size();
        let is_dense = datatype.is_dense();
        // Items with gaps are spread out a few at a time.
        let most =
            if is_dense { i32::MAX as usize } else { ((64 << 10) / datatype.extent().unsigned_abs().max(size)).max(1) };
        for at in (0..right.len()).step_by(most.saturating_mul(size)) {
            let count = most.min((right.len() - at) / size);
            let operands = [left, right].map(|packed| packed.slice(at, count * size));
            // SAFETY: both bases describe `count` items.
            let call =
                |[a, b]: [*mut u8; 2]| unsafe { (self.0)(a, b, &mut (count as i64), &mut self.1.handle(handle)) };
            if is_dense {
                let base = |packed: Buffer| {
                    packed.contiguous().expect("contiguous").wrapping_offset(-datatype.true_lower_bound())
                };
                call(operands.map(base));
            } else {
                let spread = operands.each_ref().map(|packed| Spread::new(packed, count, datatype));
                call([spread[0].base, spread[1].base]);
                operands[1].write(0, &spread[1].items);
            }
        }
    }
}

/// A copy of packed items, laid out as their datatype says.
struct Spread {
    base: *mut u8,
    items: Buffer,
    _memory: Scratch,
}

impl Spread {
    fn new(packed: &Buffer, count: usize, datatype: &Datatype) -> Self {
        let reach = (count as isize - 1) * datatype.extent();
        // The function may copy whole structs, padding included.
        let first = datatype.true_lower_bound().min(datatype.lower_bound());
        let last =
            (datatype.true_lower_bound() + datatype.true_extent()).max(datatype.lower_bound() + datatype.extent());
        let lowest = (first + reach.min(0)) & !15;
        let memory = Scratch::new((last + reach.max(0) - lowest) as usize);
        let base = memory.view().contiguous().expect("scratch is contiguous").wrapping_offset(-lowest);
        // SAFETY: the memory spans every item, and lives as long as the view.
        let items = unsafe { Buffer::from_items(base, count, datatype) }.expect("the call's buffers have this type");
        items.write(0, packed);
        Self { base, items, _memory: memory }
    }
}

/// Fortran takes every argument by reference, and returns its code through the last.
///
/// # Safety
/// `function` is a Fortran subroutine with that many arguments and one more.
pub(super) unsafe fn call_fortran(function: usize, arguments: &[usize]) -> i32 {
    let (mut code, mut all) = (0, [0; 7]);
    all[..arguments.len()].copy_from_slice(arguments);
    all[arguments.len()] = &raw mut code as usize;
    type Subroutine = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize, usize);
    // SAFETY: the caller's promise. On both processors, a function ignores arguments past its own.
    unsafe { transmute::<usize, Subroutine>(function)(all[0], all[1], all[2], all[3], all[4], all[5], all[6]) };
    code
}

/// An argument for [`call_fortran`].
pub(super) fn by_reference<T>(variable: &mut T) -> usize {
    std::ptr::from_mut(variable) as usize
}

/// A generalized request's callbacks. Any may be null.
pub struct RequestFunctions {
    language: Language,
    query: usize,
    free: usize,
    cancel: usize,
    /// For Fortran, the address of the program's variable.
    state: usize,
}

impl RequestFunctions {
    pub fn new(language: Language, query: Address, free: Address, cancel: Address, state: Address) -> Self {
        Self { language, query: query.value(), free: free.value(), cancel: cancel.value(), state: state.value() }
    }

    /// `argument` is what follows the state, in C and in Fortran.
    fn call(&self, name: &str, function: usize, argument: Option<[usize; 2]>) -> Result<()> {
        let [in_c, in_fortran] = argument.unwrap_or_default();
        // SAFETY: see the module's description. A function in C ignores an argument that it doesn't have.
        let code = unsafe {
            match self.language {
                _ if function == 0 => 0,
                Language::C => {
                    transmute::<usize, unsafe extern "C" fn(usize, usize) -> i32>(function)(self.state, in_c)
                }
                _ => call_fortran(function, &[self.state, in_fortran][..1 + usize::from(argument.is_some())]),
            }
        };
        Error::from_callback(code, name)
    }

    pub fn query(&self, status: &mut CStatus) -> Result<()> {
        self.call("query", self.query, Some([by_reference(status); 2]))
    }

    pub fn free(&self) -> Result<()> {
        self.call("free", self.free, None)
    }

    pub fn cancel(&self, complete: bool) -> Result<()> {
        self.call("cancel", self.cancel, Some([complete.into(), by_reference(&mut i32::from(complete))]))
    }
}

/// The count is an `int` or an `MPI_Count`, either of which travels in one register.
type ConversionFunction = unsafe extern "C" fn(usize, CHandle, i64, *mut u8, i64, usize) -> i32;

/// What makes a registered representation.
pub struct RepresentationFunctions {
    language: Language,
    /// By direction. Without one, the bytes in the file are those in memory.
    conversions: [Option<ConversionFunction>; 2],
    extent: unsafe extern "C" fn(CHandle, *mut isize, usize) -> i32,
    most_values: usize,
    state: usize,
}

impl RepresentationFunctions {
    pub fn new(
        language: Language,
        large: bool,
        read: Address,
        write: Address,
        extent: Address,
        state: Address,
    ) -> Result<Self> {
        let (conversions, most_values) =
            ([read, write].map(Address::optional_function), if large { usize::MAX } else { i32::MAX as usize });
        Ok(Self { language, conversions, extent: extent.function()?, most_values, state: state.value() })
    }

    pub fn converts(&self, direction: Direction) -> bool {
        self.conversions[direction as usize].is_some()
    }

    /// The bytes that a named type takes in a file.
    pub fn extent(&self, datatype: Handle) -> Result<usize> {
        let mut extent = 0;
        // SAFETY: see the module's description.
        let code = unsafe {
            match (self.language, self.language.handle(datatype), self.state) {
                (Language::C, datatype, state) => (self.extent)(datatype as CHandle, &mut extent, state),
                (_, mut datatype, mut state) => call_fortran(
                    self.extent as usize,
                    &[by_reference(&mut datatype), by_reference(&mut extent), by_reference(&mut state)],
                ),
            }
        };
        Error::from_callback(code, "extent").map_err(|error| error.with_class(c::ERR_CONVERSION))?;
        let positive = usize::try_from(extent).ok().filter(|&extent| extent > 0);
        positive
            .ok_or_else(|| Error::invalid(c::ERR_CONVERSION, "the extent that the callback gave", extent, "at least 1"))
    }

    /// Converts `values` between contiguous `stored` and the items at `base`, from the value at `position` there.
    pub fn convert(
        &self,
        direction: Direction,
        base: usize,
        datatype: Handle,
        values: usize,
        stored: &Buffer,
        position: usize,
    ) -> Result<()> {
        if values > self.most_values {
            return Err(Error::new(
                c::ERR_CONVERSION,
                format_args!("one item has {values} values; use MPI_Register_datarep_c"),
            ));
        }
        let (function, stored) =
            (self.conversions[direction as usize].expect("it converts"), stored.contiguous().expect("contiguous"));
        // SAFETY: see the module's description.
        let code = unsafe {
            match (self.language, [self.language.handle(datatype) as usize, values, position, self.state]) {
                (Language::C, [datatype, ..]) => {
                    function(base, datatype as CHandle, values as i64, stored, position as i64, self.state)
                }
                (_, mut variables) => {
                    let [datatype, values, position, state] = variables.each_mut().map(by_reference);
                    call_fortran(function as usize, &[base, datatype, values, stored as usize, position, state])
                }
            }
        };
        Error::from_callback(code, "conversion")
    }
}

/// What a tool has called for each event.
#[derive(Clone, Copy)]
pub struct EventFunction(unsafe extern "C" fn(usize, usize, i32, usize), usize);

impl EventFunction {
    pub fn new(function: Address, data: Address) -> Option<Self> {
        Some(Self(function.optional_function()?, data.value()))
    }

    pub fn call(self, event: Handle, registration: Handle, safety: i64) {
        // SAFETY: see the module's description.
        unsafe { (self.0)(event.to_c() as usize, registration.to_c() as usize, safety as i32, self.1) }
    }
}

/// What a tool has called once a registration will see no more events.
pub struct FarewellFunction(unsafe extern "C" fn(usize, i32, usize), usize);

impl FarewellFunction {
    pub fn new(function: Address, data: Address) -> Option<Self> {
        Some(Self(function.optional_function()?, data.value()))
    }

    pub fn call(self, registration: Handle, safety: i64) {
        // SAFETY: see the module's description.
        unsafe { (self.0)(registration.to_c() as usize, safety as i32, self.1) }
    }
}
