//! The standard's named datatypes, as laid out by GCC and gfortran on 64-bit Linux.

/// How one value is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Number {
    I8,
    I16,
    I32,
    I64,
    I128,
    U8,
    U16,
    U32,
    U64,
    F16,
    /// The upper half of an `F32`.
    BF16,
    F32,
    F64,
    /// IEEE binary128.
    F128,
    /// C's `long double`: 80 bits in 16 bytes on x86-64, binary128 on AArch64.
    LongDouble,
}

impl Number {
    pub const fn is_real(self) -> bool {
        self as u8 >= Self::F16 as u8
    }

    /// The size in bytes, which is also the alignment.
    pub const fn size(self) -> usize {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 | Self::BF16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
            Self::I128 | Self::F128 | Self::LongDouble => 16,
        }
    }
}

/// What a named datatype holds, which decides the reductions that apply (MPI 5.0, section 6.9.2).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Integer(Number),
    Real(Number),
    Complex(Number),
    Logical(Number),
    Byte,
    /// Wide characters and packed data, which no reduction applies to.
    Opaque(Number),
    /// A value and its index, for `MPI_MINLOC` and `MPI_MAXLOC`.
    Pair(Predefined, Predefined),
    /// MPI-1's `MPI_LB` and `MPI_UB`, which hold nothing and set a bound.
    Marker,
}

const C_CHAR: Number = if std::ffi::c_char::MIN == 0 { Number::U8 } else { Number::I8 };

macro_rules! named_types {
    ($($variant:ident $name:literal $form:expr,)*) => {
        /// A named datatype.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Predefined { $($variant),* }

        impl Predefined {
            /// Every named datatype, in the order of the discriminants.
            pub const ALL: [Self; [$($name),*].len()] = [$(Self::$variant),*];

            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }

            #[inline]
            pub const fn form(self) -> Form {
                use {Form::*, Number::*};
                const FORMS: [Form; Predefined::ALL.len()] = [$($form),*];
                FORMS[self as usize]
            }
        }
    };
}

named_types! {
    Byte "MPI_BYTE" Byte,
    Packed "MPI_PACKED" Opaque(U8),
    Char "MPI_CHAR" Integer(C_CHAR),
    WideChar "MPI_WCHAR" Opaque(U32),
    SignedChar "MPI_SIGNED_CHAR" Integer(I8),
    UnsignedChar "MPI_UNSIGNED_CHAR" Integer(U8),
    Short "MPI_SHORT" Integer(I16),
    UnsignedShort "MPI_UNSIGNED_SHORT" Integer(U16),
    Int "MPI_INT" Integer(I32),
    Unsigned "MPI_UNSIGNED" Integer(U32),
    Long "MPI_LONG" Integer(I64),
    UnsignedLong "MPI_UNSIGNED_LONG" Integer(U64),
    LongLong "MPI_LONG_LONG_INT" Integer(I64),
    UnsignedLongLong "MPI_UNSIGNED_LONG_LONG" Integer(U64),
    Int8 "MPI_INT8_T" Integer(I8),
    Int16 "MPI_INT16_T" Integer(I16),
    Int32 "MPI_INT32_T" Integer(I32),
    Int64 "MPI_INT64_T" Integer(I64),
    Uint8 "MPI_UINT8_T" Integer(U8),
    Uint16 "MPI_UINT16_T" Integer(U16),
    Uint32 "MPI_UINT32_T" Integer(U32),
    Uint64 "MPI_UINT64_T" Integer(U64),
    Aint "MPI_AINT" Integer(I64),
    Offset "MPI_OFFSET" Integer(I64),
    Count "MPI_COUNT" Integer(I64),
    Float "MPI_FLOAT" Real(F32),
    Double "MPI_DOUBLE" Real(F64),
    LongDouble "MPI_LONG_DOUBLE" Real(LongDouble),
    Bool "MPI_C_BOOL" Logical(U8),
    FloatComplex "MPI_C_COMPLEX" Complex(F32),
    DoubleComplex "MPI_C_DOUBLE_COMPLEX" Complex(F64),
    LongDoubleComplex "MPI_C_LONG_DOUBLE_COMPLEX" Complex(LongDouble),
    CxxBool "MPI_CXX_BOOL" Logical(U8),
    CxxFloatComplex "MPI_CXX_FLOAT_COMPLEX" Complex(F32),
    CxxDoubleComplex "MPI_CXX_DOUBLE_COMPLEX" Complex(F64),
    CxxLongDoubleComplex "MPI_CXX_LONG_DOUBLE_COMPLEX" Complex(LongDouble),
    Character "MPI_CHARACTER" Integer(I8),
    Integer "MPI_INTEGER" Integer(I32),
    Integer1 "MPI_INTEGER1" Integer(I8),
    Integer2 "MPI_INTEGER2" Integer(I16),
    Integer4 "MPI_INTEGER4" Integer(I32),
    Integer8 "MPI_INTEGER8" Integer(I64),
    Integer16 "MPI_INTEGER16" Integer(I128),
    Real "MPI_REAL" Real(F32),
    DoublePrecision "MPI_DOUBLE_PRECISION" Real(F64),
    Real2 "MPI_REAL2" Real(F16),
    Real4 "MPI_REAL4" Real(F32),
    Real8 "MPI_REAL8" Real(F64),
    Real16 "MPI_REAL16" Real(F128),
    Complex "MPI_COMPLEX" Complex(F32),
    FortranDoubleComplex "MPI_DOUBLE_COMPLEX" Complex(F64),
    Complex4 "MPI_COMPLEX4" Complex(F16),
    Complex8 "MPI_COMPLEX8" Complex(F32),
    Complex16 "MPI_COMPLEX16" Complex(F64),
    Complex32 "MPI_COMPLEX32" Complex(F128),
    Logical "MPI_LOGICAL" Logical(I32),
    Logical1 "MPI_LOGICAL1" Logical(I8),
    Logical2 "MPI_LOGICAL2" Logical(I16),
    Logical4 "MPI_LOGICAL4" Logical(I32),
    Logical8 "MPI_LOGICAL8" Logical(I64),
    Logical16 "MPI_LOGICAL16" Logical(I128),
    FloatInt "MPI_FLOAT_INT" Pair(Predefined::Float, Predefined::Int),
    DoubleInt "MPI_DOUBLE_INT" Pair(Predefined::Double, Predefined::Int),
    LongInt "MPI_LONG_INT" Pair(Predefined::Long, Predefined::Int),
    ShortInt "MPI_SHORT_INT" Pair(Predefined::Short, Predefined::Int),
    LongDoubleInt "MPI_LONG_DOUBLE_INT" Pair(Predefined::LongDouble, Predefined::Int),
    TwoInt "MPI_2INT" Pair(Predefined::Int, Predefined::Int),
    TwoInteger "MPI_2INTEGER" Pair(Predefined::Integer, Predefined::Integer),
    TwoReal "MPI_2REAL" Pair(Predefined::Real, Predefined::Real),
    TwoDoublePrecision "MPI_2DOUBLE_PRECISION" Pair(Predefined::DoublePrecision, Predefined::DoublePrecision),
    Float16 "MPIX_C_FLOAT16" Real(F16),
    BFloat16 "MPIX_BFLOAT16" Real(BF16),
    LowerBound "MPI_LB" Marker,
    UpperBound "MPI_UB" Marker,
}

impl Predefined {
    /// The bytes of data in one item, padding excluded.
    #[inline(always)]
    pub const fn size(self) -> usize {
        match self.form() {
            Form::Pair(value, index) => value.scalar().size() + index.scalar().size(),
            Form::Complex(part) => 2 * part.size(),
            Form::Marker => 0,
            _ => self.scalar().size(),
        }
    }

    /// Whether an array of this type is its own packed form. Some pairs have padding.
    pub const fn is_dense(self) -> bool {
        match self.form() {
            Form::Pair(value, index) => value.size() == index.size(),
            form => !matches!(form, Form::Marker),
        }
    }

    /// How the type's first value is stored.
    #[inline(always)]
    pub const fn number(self) -> Number {
        if let Form::Pair(value, _) = self.form() { value.scalar() } else { self.scalar() }
    }

    /// The same, for a type that is no pair. Recursion would keep it from being inlined.
    #[inline(always)]
    const fn scalar(self) -> Number {
        match self.form() {
            Form::Integer(n) | Form::Real(n) | Form::Complex(n) | Form::Logical(n) | Form::Opaque(n) => n,
            Form::Pair(..) | Form::Byte | Form::Marker => Number::U8,
        }
    }
}
