//! The numbers in LLVM bitcode, from LLVM's `LLVMBitCodes.h` and `CallingConv.h`.

pub mod block {
    pub const INFO: u64 = 0;
    pub const MODULE: u64 = 8;
    pub const ATTRIBUTE_LISTS: u64 = 9;
    pub const ATTRIBUTE_GROUPS: u64 = 10;
    pub const FUNCTION_BODY: u64 = 12;
    pub const METADATA: u64 = 15;
    pub const TYPES: u64 = 17;
    pub const STRING_TABLE: u64 = 23;
}

pub mod module {
    pub const TRIPLE: u64 = 2;
    pub const VARIABLE: u64 = 7;
    pub const FUNCTION: u64 = 8;
}

pub mod convention {
    const PTX_KERNEL: u64 = 71;
    const SPIR_KERNEL: u64 = 76;
    const AMDGPU_KERNEL: u64 = 91;
    pub const KERNELS: [u64; 3] = [PTX_KERNEL, SPIR_KERNEL, AMDGPU_KERNEL];
}

pub mod linkage {
    const INTERNAL: u64 = 3;
    const PRIVATE: u64 = 9;
    const LINKER_PRIVATE: u64 = 13;
    const LINKER_PRIVATE_WEAK: u64 = 14;
    pub const LOCAL: [u64; 4] = [INTERNAL, PRIVATE, LINKER_PRIVATE, LINKER_PRIVATE_WEAK];
}

pub mod types {
    pub const COUNT: u64 = 1;
    pub const FLOAT: u64 = 3;
    pub const DOUBLE: u64 = 4;
    pub const INTEGER: u64 = 7;
    pub const POINTER: u64 = 8;
    pub const HALF: u64 = 10;
    pub const ARRAY: u64 = 11;
    pub const VECTOR: u64 = 12;
    pub const ANONYMOUS_STRUCTURE: u64 = 18;
    pub const STRUCTURE_NAME: u64 = 19;
    pub const NAMED_STRUCTURE: u64 = 20;
    pub const FUNCTION: u64 = 21;
    pub const BFLOAT: u64 = 23;
    pub const OPAQUE_POINTER: u64 = 25;

    const FLAT: u64 = 0;
    const GLOBAL: u64 = 1;
    const CONSTANT: u64 = 4;
    /// Those whose pointers have 64 bits on every GPU.
    pub const WIDE_ADDRESS_SPACES: [u64; 3] = [FLAT, GLOBAL, CONSTANT];
}

pub mod attribute {
    pub const PLAIN: u64 = 0;
    pub const WITH_NUMBER: u64 = 1;
    pub const WITHOUT_TYPE: u64 = 5;
    pub const WITH_TYPE: u64 = 6;

    const BY_VALUE: u64 = 3;
    const BY_REFERENCE: u64 = 69;
    /// Those that give the type behind a pointer.
    pub const POINTEES: [u64; 2] = [BY_VALUE, BY_REFERENCE];
}

pub mod metadata {
    pub const VALUE: u64 = 2;
    pub const NODE: u64 = 3;
    pub const NAME: u64 = 4;
    const KIND: u64 = 6;
    pub const NAMED_NODE: u64 = 10;
    pub const STRINGS: u64 = 35;
    const GLOBAL_ATTACHMENT: u64 = 36;
    const INDEX_OFFSET: u64 = 38;
    const INDEX: u64 = 39;
    /// The records that define nothing that a node could refer to.
    pub const UNNUMBERED: [u64; 5] = [KIND, NAMED_NODE, GLOBAL_ATTACHMENT, INDEX_OFFSET, INDEX];
}

pub mod instruction {
    const COUNT_OF_BLOCKS: u64 = 1;
    pub const RETURN: u64 = 10;
    const SAME_DEBUG_LOCATION: u64 = 33;
    const DEBUG_LOCATION: u64 = 35;
    const FIRST_DEBUG_RECORD: u64 = 61;
    const LAST_DEBUG_RECORD: u64 = 65;

    pub fn does_nothing(code: u64) -> bool {
        matches!(
            code,
            COUNT_OF_BLOCKS | SAME_DEBUG_LOCATION | DEBUG_LOCATION | FIRST_DEBUG_RECORD..=LAST_DEBUG_RECORD
        )
    }
}
