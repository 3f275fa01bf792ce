"""The block core. ``intesn.hardware.plans.block.BlockPlan`` defines its terms and sizes."""
