//! One reliable, unconnected endpoint of libfabric, which is loaded at run time. It lasts as long as the process.
//!
//! A region uses its [`Buffer`] until it is dropped, and an operation until it completes. The buffer's maker vouches for that.

use std::ffi::{CStr, c_char, c_int};
use std::mem::MaybeUninit;
use std::ptr::null_mut;
use std::{fs, io};

use tutti_datatype::Buffer;
use tutti_job::system::{Library, keeping_handlers, without_signals};

use super::Providers;
use super::declared::*;
use crate::{Direction, Landing};

/// The providers whose hardware moves data by itself, and where Linux lists such hardware.
const RDMA_PROVIDERS: [&str; 6] = ["verbs", "efa", "cxi", "opx", "psm2", "psm3"];
const RDMA_CLASSES: [&str; 2] = ["/sys/class/infiniband", "/sys/class/cxi"];

/// What a provider may keep about an operation, then what we do.
#[repr(C)]
struct Context<T> {
    providers: [usize; 8],
    ours: T,
}

/// Memory that the provider may use. Dropping it ends that.
pub struct Region {
    mr: *mut Mr,
    pub landing: Landing,
}

// SAFETY: it stays with the holder of its endpoint.
unsafe impl Send for Region {}

impl Region {
    fn descriptor(&self) -> Any {
        // SAFETY: it is open.
        unsafe { (*self.mr).mem_desc }
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        // SAFETY: it is open, and no operation uses it any more.
        unsafe { ((*self.mr).fid.ops.close)(self.mr.cast()) };
    }
}

/// Each operation is started with a `T`, which comes back when it completes.
pub struct Endpoint<T> {
    domain: *mut Domain,
    av: *mut Av,
    cq: *mut Cq,
    ep: *mut Ep,
    mr_mode: c_int,
    next_key: u64,
    describe: unsafe extern "C" fn(c_int) -> *const c_char,
    pub provider: String,
    pub longest_copy: usize,
    operations: std::marker::PhantomData<T>,
}

// SAFETY: the domain allows any one thread at a time.
unsafe impl<T: Send> Send for Endpoint<T> {}

/// The operation if the provider has no room for it yet.
pub type Started<T> = io::Result<Result<(), T>>;

fn start_of(memory: &Buffer) -> *mut u8 {
    memory.contiguous().expect("a provider is given only contiguous memory")
}

impl<T> Endpoint<T> {
    pub fn open(providers: Providers, operations: usize) -> io::Result<Self> {
        let has_any = |class| fs::read_dir(class).is_ok_and(|mut devices| devices.next().is_some());
        if providers == Providers::Rdma && !RDMA_CLASSES.into_iter().any(has_any) {
            return Err(io::Error::other("this host has no RDMA device"));
        }
        // SAFETY: the declarations are checked against the headers, and each object is used only once it is open.
        keeping_handlers(|| without_signals(|| unsafe { Self::open_first(providers, operations) }))
    }

    unsafe fn open_first(providers: Providers, operations: usize) -> io::Result<Self> {
        type GetInfo = unsafe extern "C" fn(u32, Any, Any, u64, *const Info, &mut *mut Info) -> c_int;
        // SAFETY: as in `open`. The versions fix the layout of the structs.
        unsafe {
            let library = Library::load(c"libfabric.so.1", libc::RTLD_LOCAL)?;
            let new_info: unsafe extern "C" fn(Any) -> *mut Info =
                library.function(c"fi_dupinfo", Some(c"FABRIC_1.3"))?;
            let get_info: GetInfo = library.function(c"fi_getinfo", Some(c"FABRIC_1.3"))?;
            let open_fabric: unsafe extern "C" fn(*mut FabricAttr, &mut *mut Fabric, Any) -> c_int =
                library.function(c"fi_fabric", Some(c"FABRIC_1.1"))?;
            let mut this = Self {
                domain: null_mut(),
                av: null_mut(),
                cq: null_mut(),
                ep: null_mut(),
                mr_mode: 0,
                next_key: 0,
                describe: library.function(c"fi_strerror", None)?,
                provider: String::new(),
                longest_copy: 0,
                operations: std::marker::PhantomData,
            };

            let hints = new_info(null_mut()).as_mut().ok_or(io::ErrorKind::OutOfMemory)?;
            hints.caps = FI_MSG | FI_RMA | FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;
            hints.mode = FI_CONTEXT | FI_CONTEXT2;
            (*hints.ep_attr).r#type = FI_EP_RDM;
            let wanted = &mut *hints.domain_attr;
            (wanted.threading, wanted.resource_mgmt) = (FI_THREAD_DOMAIN, FI_RM_ENABLED);
            // Otherwise some providers start a thread that competes with the ranks.
            wanted.data_progress = FI_PROGRESS_MANUAL;
            wanted.mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
            let mut offers = null_mut();
            let status = get_info(API_VERSION, null_mut(), null_mut(), 0, hints, &mut offers);
            this.check("no provider offers messages and RMA; see `fi_info` and FI_PROVIDER", status)?;
            let name = |info: *mut Info| CStr::from_ptr((*(*info).fabric_attr).prov_name).to_string_lossy();
            let is_rdma = |info| name(info).split(';').next().is_some_and(|core| RDMA_PROVIDERS.contains(&core));
            let offers =
                || std::iter::successors(Some(offers), |&info| Some((*info).next).filter(|next| !next.is_null()));
            let info = offers().find(|&info| is_rdma(info)).or(offers().find(|_| providers == Providers::Any));
            let info = info.ok_or_else(|| io::Error::other("no provider offers RDMA"))?;
            (this.provider, this.mr_mode) = (name(info).into(), (*(*info).domain_attr).mr_mode);
            this.longest_copy = (*(*info).ep_attr).max_msg_size;

            let (mut fabric, mut domain, mut av, mut cq, mut ep) =
                (null_mut(), null_mut(), null_mut(), null_mut(), null_mut());
            this.check("fi_fabric", open_fabric((*info).fabric_attr, &mut fabric, null_mut()))?;
            this.check("fi_domain", ((*fabric).ops.domain)(fabric, info, &mut domain, null_mut()))?;
            let mut av_attr =
                AvAttr { r#type: (*(*info).domain_attr).av_type, rx_ctx_bits: 0, count: 0, _rest: [0; _], flags: 0 };
            this.check("fi_av_open", ((*domain).ops.av_open)(domain, &mut av_attr, &mut av, null_mut()))?;
            let mut cq_attr =
                CqAttr { size: operations, flags: 0, format: FI_CQ_FORMAT_MSG, _waiting: [0; _], wait_set: 0 };
            this.check("fi_cq_open", ((*domain).ops.cq_open)(domain, &mut cq_attr, &mut cq, null_mut()))?;
            this.check("fi_endpoint", ((*domain).ops.endpoint)(domain, info, &mut ep, null_mut()))?;
            this.check("fi_ep_bind", ((*ep).fid.ops.bind)(ep.cast(), av.cast(), 0))?;
            this.check("fi_ep_bind", ((*ep).fid.ops.bind)(ep.cast(), cq.cast(), FI_SEND | FI_RECV))?;
            this.check("fi_enable", ((*ep).fid.ops.control)(ep.cast(), FI_ENABLE, null_mut()))?;
            Ok(Self { domain, av, cq, ep, ..this })
        }
    }

    fn check(&self, what: &str, status: c_int) -> io::Result<()> {
        if status < 0 {
            // SAFETY: it returns a string for any number.
            let reason = unsafe { CStr::from_ptr((self.describe)(-status)) }.to_string_lossy();
            return Err(io::Error::other(format!("{what}: {reason}")));
        }
        Ok(())
    }

    /// Closes the endpoint, after which nothing may use it. Some providers leave files otherwise.
    pub fn closer(&self) -> impl FnOnce() + Send + use<T> {
        let ep = self.ep as usize;
        // SAFETY: it is open, and nothing uses it afterwards.
        move || _ = unsafe { ((*(ep as *mut Ep)).fid.ops.close)(ep as *mut Fid) }
    }

    pub fn address(&self) -> io::Result<Vec<u8>> {
        let (mut address, mut len) = (vec![0; 256], 256);
        // SAFETY: it writes at most `len` bytes.
        self.check("fi_getname", unsafe { ((*self.ep).cm.getname)(self.ep, address.as_mut_ptr(), &mut len) })?;
        address.truncate(len);
        Ok(address)
    }

    /// `address` is one that the same provider gave.
    pub fn insert(&mut self, address: &[u8]) -> io::Result<u64> {
        let mut handle = FI_ADDR_UNSPEC;
        // SAFETY: it reads one address.
        let count = unsafe { ((*self.av).ops.insert)(self.av, address.as_ptr(), 1, &mut handle, 0, null_mut()) };
        self.check("fi_av_insert", if count == 0 { -libc::EINVAL } else { count }).map(|()| handle)
    }

    /// Local memory is registered too, whether or not the provider asks for that, so all run the same code.
    pub fn register(&mut self, memory: &Buffer, access: u64) -> io::Result<Region> {
        let (start, len, mut mr) = (start_of(memory), memory.len(), null_mut());
        // Some providers' keys have 32 bits.
        self.next_key = (self.next_key + 1) % (1 << 32);
        // SAFETY: the buffer outlives the region, which is used only once it is open.
        unsafe {
            let status =
                ((*self.domain).mr.reg)(self.domain, start, len, access, 0, self.next_key, 0, &mut mr, null_mut());
            self.check("fi_mr_reg", status)?;
            let mut region = Region { mr, landing: [0; 2] };
            if self.mr_mode & FI_MR_ENDPOINT != 0 {
                self.check("fi_mr_bind", ((*mr).fid.ops.bind)(mr.cast(), self.ep.cast(), 0))?;
                self.check("fi_mr_enable", ((*mr).fid.ops.control)(mr.cast(), FI_ENABLE, null_mut()))?;
            }
            region.landing = [if self.mr_mode & FI_MR_VIRT_ADDR != 0 { start as u64 } else { 0 }, (*mr).key];
            Ok(region)
        }
    }

    fn start(&self, what: &str, ours: T, start: impl FnOnce(Any) -> isize) -> Started<T> {
        let context = Box::into_raw(Box::new(Context { providers: [0; _], ours }));
        match start(context.cast()) {
            0 => Ok(Ok(())),
            status => {
                // SAFETY: the provider has not taken it.
                let ours = unsafe { Box::from_raw(context) }.ours;
                self.check(what, if status == -FI_EAGAIN { 0 } else { status as c_int }).map(|()| Err(ours))
            }
        }
    }

    /// Here and in the next two, the buffer is within `region`, and is left alone until the operation completes.
    pub fn receive(&mut self, room: &Buffer, region: &Region, ours: T) -> Started<T> {
        // SAFETY: the buffer outlives the operation.
        self.start("fi_recv", ours, |context| unsafe {
            ((*self.ep).msg.recv)(self.ep, start_of(room), room.len(), region.descriptor(), FI_ADDR_UNSPEC, context)
        })
    }

    pub fn send(&mut self, to: u64, message: &Buffer, region: &Region, ours: T) -> Started<T> {
        // SAFETY: the buffer outlives the operation.
        self.start("fi_send", ours, |context| unsafe {
            ((*self.ep).msg.send)(self.ep, start_of(message), message.len(), region.descriptor(), to, context)
        })
    }

    /// It completes once the data has arrived. `ours` is made from the region, to keep it until then.
    pub fn copy(
        &mut self,
        to: u64,
        own: &Buffer,
        region: Region,
        [addr, key]: Landing,
        direction: Direction,
        ours: impl FnOnce(Region) -> T,
    ) -> Started<T> {
        let (mut desc, len) = (region.descriptor(), own.len());
        let (local, remote) =
            (libc::iovec { iov_base: start_of(own).cast(), iov_len: len }, RemoteRange { addr, len, key });
        self.start("an RMA operation", ours(region), |context| {
            let (msg_iov, rma_iov, desc) = (&raw const local, &raw const remote, &raw mut desc);
            let copy = Copy { msg_iov, desc, iov_count: 1, addr: to, rma_iov, rma_iov_count: 1, context, data: 0 };
            // SAFETY: the buffer outlives the operation.
            unsafe {
                match direction {
                    Direction::Outward => {
                        ((*self.ep).rma.writemsg)(self.ep, &copy, FI_COMPLETION | FI_DELIVERY_COMPLETE)
                    }
                    Direction::Inward => ((*self.ep).rma.readmsg)(self.ep, &copy, FI_COMPLETION),
                }
            }
        })
    }

    /// Makes progress, and adds each operation that has ended, with the bytes that it received.
    pub fn poll(&mut self, ended: &mut Vec<(T, io::Result<usize>)>) -> io::Result<()> {
        let mut entries = [const { MaybeUninit::<Completion>::uninit() }; 16];
        // SAFETY: the provider fills in as many entries as it says, and gives back each context once.
        unsafe {
            let ours = |context: Any| Box::from_raw(context.cast::<Context<T>>()).ours;
            match ((*self.cq).ops.read)(self.cq, entries.as_mut_ptr().cast(), entries.len()) {
                count @ 0.. => {
                    let entries = entries[..count as usize].assume_init_ref();
                    ended.extend(entries.iter().map(|entry| (ours(entry.op_context), Ok(entry.len))));
                }
                status if status == -FI_EAVAIL => {
                    let mut failure: Failure = std::mem::zeroed();
                    if ((*self.cq).ops.readerr)(self.cq, &mut failure, 0) > 0 && !failure.op_context.is_null() {
                        ended.push((ours(failure.op_context), self.check("libfabric", -failure.err.abs()).map(|()| 0)));
                    }
                }
                status if status != -FI_EAGAIN => self.check("fi_cq_read", status as c_int)?,
                _ => {}
            }
        }
        Ok(())
    }
}
