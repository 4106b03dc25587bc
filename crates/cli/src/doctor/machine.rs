//! What this machine offers a job.

use std::ffi::{CStr, c_char};
use std::{fs, io};

use tutti_job::settings::restrictions::rdma_devices;
use tutti_job::system::Library;

use super::Row;

/// PCI's numbers.
const GPU_VENDORS: [(&str, &str); 3] = [("0x10de", "NVIDIA"), ("0x1002", "AMD"), ("0x8086", "Intel")];
const GPU_CLASSES: [&str; 2] = ["0x03", "0x12"];

pub fn rows() -> [Row; 5] {
    let listed = |items: Vec<String>| if items.is_empty() { "none".into() } else { items.join(", ") };
    [
        ("Kernel copies", format!("{}; they only help to reach a rank that computes", kernel_copies())),
        ("PMIx", pmix().unwrap_or_else(|error| format!("none, which only `srun --mpi=pmix` needs ({error})"))),
        ("libfabric", libfabric().unwrap_or_else(|error| format!("none, so hosts talk by TCP ({error})"))),
        ("RDMA devices", listed(rdma_devices())),
        ("GPUs", format!("{}; buffers may be in CUDA memory, but in no other GPU memory", listed(gpus()))),
    ]
}

fn kernel_copies() -> String {
    let mut bytes = [0_u8; 2];
    let [from, to] = bytes.each_mut().map(|byte| libc::iovec { iov_base: (&raw mut *byte).cast(), iov_len: 1 });
    // SAFETY: it copies one of the two bytes to the other.
    if unsafe { libc::process_vm_readv(libc::getpid(), &to, 1, &from, 1, 0) } < 0 {
        return format!("refused ({})", io::Error::last_os_error());
    }
    match fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").as_deref().map(str::trim) {
        Ok("0") | Err(_) => "allowed".into(),
        Ok(scope) => format!("limited by Yama's ptrace_scope of {scope}"),
    }
}

fn pmix() -> io::Result<String> {
    // SAFETY: the signature is that of `pmix.h`, and the function returns a string that lasts.
    unsafe {
        let library = Library::load(c"libpmix.so.2", libc::RTLD_LOCAL)?;
        let version: unsafe extern "C" fn() -> *const c_char = library.function(c"PMIx_Get_version", None)?;
        Ok(CStr::from_ptr(version()).to_string_lossy().into())
    }
}

fn libfabric() -> io::Result<String> {
    // SAFETY: the signature is that of `fabric.h`.
    let version = unsafe {
        let library = Library::load(c"libfabric.so.1", libc::RTLD_LOCAL)?;
        library.function::<unsafe extern "C" fn() -> u32>(c"fi_version", None)?()
    };
    Ok(format!("version {}.{}", version >> 16, version & 0xffff))
}

fn gpus() -> Vec<String> {
    let vendor_if_gpu = |device: fs::DirEntry| {
        let [class, vendor] = ["class", "vendor"].map(|file| fs::read_to_string(device.path().join(file)).ok());
        vendor.filter(|_| class.is_some_and(|class| GPU_CLASSES.iter().any(|start| class.starts_with(start))))
    };
    let vendors: Vec<_> =
        fs::read_dir("/sys/bus/pci/devices").into_iter().flatten().flatten().filter_map(vendor_if_gpu).collect();
    let counts =
        GPU_VENDORS.map(|(number, name)| (vendors.iter().filter(|vendor| vendor.trim() == number).count(), name));
    counts.into_iter().filter(|found| found.0 > 0).map(|(count, name)| format!("{count} of {name}")).collect()
}
