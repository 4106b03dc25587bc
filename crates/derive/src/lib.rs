//! The derive macro of `tutti-mpi`, which re-exports it.

#![deny(missing_docs)]
#![forbid(unsafe_code)]

use proc_macro::TokenStream;
use quote::quote;
use syn::{Data, DeriveInput, Error, parse_macro_input, parse_quote};

/// Lets a struct be sent, if all its fields can be.
#[proc_macro_derive(Data)]
pub fn derive_data(input: TokenStream) -> TokenStream {
    let DeriveInput { ident, mut generics, data, .. } = parse_macro_input!(input);
    let Data::Struct(data) = data else {
        let problem = "only a struct can be Data, since a peer may send any bits; convert this to an integer";
        return Error::new(ident.span(), problem).into_compile_error().into();
    };
    let (names, types): (_, Vec<_>) = (data.fields.members(), data.fields.iter().map(|field| &field.ty).collect());
    for field in &types {
        generics.make_where_clause().predicates.push(parse_quote!(#field: ::tutti_mpi::Data));
    }
    let (parameters, arguments, bounds) = generics.split_for_impl();
    // Any bits are valid for a struct of which that is true of every field.
    quote! {
        #[automatically_derived]
        unsafe impl #parameters ::tutti_mpi::Data for #ident #arguments #bounds {
            const LAYOUT: ::tutti_mpi::Layout = ::tutti_mpi::Layout::of_fields::<Self>(const {
                &[#(::tutti_mpi::Field::of::<#types>(::core::mem::offset_of!(Self, #names), 1)),*]
            });
        }
    }
    .into()
}
